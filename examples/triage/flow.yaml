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
      topic: {type: string, enum: [card, transfer, fee, login, fraud]}
    memory: {examples: past.csv, text: text, precision: 0.97}
    guardrails:
      - {check: prompt_attack, scope: agent, stage: pre, action: block}
      - &mask {check: pii, scope: llm, stage: pre, action: mask, paths: [prompt]}
    next: draft

  draft:
    type: agent
    system: You answer a bank's customers. Use only the help centre's passage, in one sentence.
    prompt: "Ticket: {{ $vars.start.output.text }}"
    outputs:
      reply: {type: string, pattern: "^[A-Z][^<>{}]{19,199}$"}
    # Build it first: agents-stream index build help --name help_centre
    context: [{index: help_centre, query: "{{ $vars.start.output.text }}", results: 1}]
    guardrails: [*mask]
    next: file

  file:
    type: script
    code: |
      const { topic } = $vars.classify.output;
      const { reply, citations } = $vars.draft.output;
      const queue = topic === "fraud" ? "on-call" : `${topic}-team`;
      return { topic, queue, article: citations[0]?.section, reply };
