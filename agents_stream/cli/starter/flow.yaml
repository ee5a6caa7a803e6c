name: starter

models:
  # The default is a tiny local model: it needs no key, and is often wrong.
  # For a real one, set LLM_PROVIDER (openai or anthropic), LLM_MODEL, LLM_KEY and, for a server
  # of your own, LLM_URL.
  default:
    provider: ${LLM_PROVIDER:-local}
    model: ${LLM_MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}
    base_url: ${LLM_URL:-}
    api_key: ${LLM_KEY:-}

input:
  id: ticket_id
  fields:
    ticket_id: string
    text: string

monitor:
  alerts:
    # Work stands still: a model or a tool is down, or no worker runs.
    stalled: {type: stalled, above: 1m}

nodes:
  classify:
    type: agent
    system: You sort a bank's support tickets.
    prompt: "{{ $vars.start.output.text }}"
    outputs:
      category: {type: string, enum: [billing, card, other]}
      urgent: boolean
    next: file

  file:
    type: script
    code: |
      const { category, urgent } = $vars.classify.output;
      return { category, queue: urgent ? `${category}-urgent` : category };
