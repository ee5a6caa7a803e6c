name: triage

models:
  # A tiny local model unless LLM_PROVIDER, LLM_MODEL, LLM_URL and LLM_KEY name a real one.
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

nodes:
  classify:
    type: agent
    system: You sort a bank's support tickets by topic.
    prompt: "Ticket: {{ $vars.start.output.text }}"
    outputs:
      topic: {type: string, enum: [card, transfer, fee, login]}
    next: assess

  assess:
    type: agent
    system: You judge whether a bank's customer is at risk of losing money right now.
    prompt: "A {{ $vars.classify.output.topic }} ticket: {{ $vars.start.output.text }}"
    outputs:
      urgent: boolean
    next: file

  file:
    type: script
    code: |
      const { topic } = $vars.classify.output;
      const { urgent } = $vars.assess.output;
      return { topic, queue: urgent ? "on-call" : `${topic}-team` };
