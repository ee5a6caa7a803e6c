name: triage

models:
  # A tiny local model unless LLM_PROVIDER, LLM_MODEL, LLM_URL and LLM_KEY name a real one.
  default:
    provider: ${LLM_PROVIDER:-local}
    model: ${LLM_MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}
    base_url: ${LLM_URL:-}
    api_key: ${LLM_KEY:-}
    # The local model reads prompts faster at full precision, and its answers here are short.
    quantization: null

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
    system: You sort a bank's support tickets by topic.
    prompt: "Ticket: {{ $vars.start.output.text }}"
    outputs:
      topic: {type: string, enum: [card, transfer, fee, login, fraud, other]}
    memory: {examples: past.csv, text: text, precision: 0.97}
    guardrails:
      - {check: prompt_attack, scope: agent, stage: pre, action: block}
      - &mask {check: pii, scope: llm, stage: pre, action: mask, paths: [prompt]}
    next: look_up

  # A small model invents facts when it writes, so this one only says yes or no to a passage.
  look_up:
    type: agent
    system: You say whether the passage from a bank's help centre covers a ticket.
    prompt: "Ticket: {{ $vars.start.output.text }}"
    outputs:
      covered: {type: string, enum: ["yes", "no"]}
    # Build it first: agents-stream index build help --name help_centre
    context:
      - {index: help_centre, query: "{{ $vars.start.output.text }}", results: 1, threshold: 0.25}
    # With no precision, memory never answers. It shows the model the most similar past tickets.
    memory: {examples: past.csv, text: text, precision: null, in_prompt: 3}
    guardrails: [*mask]
    # A value that was masked in the ticket may be in the passage too.
    unmask: true
    next: file

  file:
    type: script
    code: |
      const { topic } = $vars.classify.output;
      const { covered, citations: [passage] } = $vars.look_up.output;
      const queue = { fraud: "on-call", other: "front-desk" }[topic] ?? `${topic}-team`;
      // The small model often says no to a good passage, so a strong match doesn't need its yes.
      if (!passage || (covered === "no" && passage.score < 0.5)) {
        const reply = "This needs a person: we found no clear answer in the help centre.";
        return { topic, queue, article: null, reply };
      }
      const reply = passage.text.replace(/^#.*/gm, "").replace(/\s+/g, " ").trim();
      return { topic, queue, article: passage.section, reply };
