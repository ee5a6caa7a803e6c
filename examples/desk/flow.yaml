name: desk
description: Follows a ticket across its messages, and refunds it once at most.

models:
  # A tiny local model unless LLM_PROVIDER, LLM_MODEL, LLM_URL and LLM_KEY name a real one.
  default:
    provider: ${LLM_PROVIDER:-local}
    model: ${LLM_MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}
    base_url: ${LLM_URL:-}
    api_key: ${LLM_KEY:-}
    quantization: null

input:
  topic: helpdesk.events
  from: latest                 # a first deploy must not answer the topic's history
  when: "$event.type == 'message.created' && $event.data.author == 'customer'"
  path: data
  id: id
  dedupe: 7d
  fields: {id: string, ticket: string, text: string}

# There is no `keep`: a ticket that had expired would have forgotten its refund.
conversation:
  key: "{{ $vars.start.output.ticket }}"
  state: {refunded: false}
  debounce: 3s
  max_delay: 30s
  while_waiting: cancel

monitor:
  alerts:
    # Work stands still: a model or a tool is down, or no worker runs.
    stalled: {type: stalled, above: 1m}

nodes:
  classify:
    type: agent
    history: 5
    system: >-
      You sort a shop's customer messages. The intent is `refund` if the newest message asks for
      money back, and otherwise `other`.
    prompt: "{{ $conversation.events.map(event => event.text).join(' ') }}"
    outputs:
      intent: {type: string, enum: [refund, other]}
    next: route

  route:
    type: switch
    cases:
      - when: "$vars.classify.output.intent == 'refund' && !$conversation.state.refunded"
        next: ask_lead
    default: compose

  ask_lead:
    type: escalation
    args:
      question: Refund ticket {{ $conversation.key }}?
      messages: "{{ $conversation.events.map(event => event.text) }}"
    outcomes: {approve: continue, reject: continue}
    assignee: team-leads
    timeout: 1d
    on_timeout: reject
    next: decided

  decided:
    type: switch
    cases:
      - {when: "$vars.ask_lead.output.outcome == 'approve'", next: refund}
    default: compose

  # The record and `remember` commit together, so no crash can leave one without the other.
  refund:
    type: publish
    topic: payments.refunds
    key: "{{ $conversation.key }}"
    value: {ticket: "{{ $conversation.key }}"}
    remember: {refunded: true}
    next: compose

  compose:
    type: script
    code: |
      if ($vars.refund) return "Your refund is on its way.";
      if ($vars.ask_lead) return "We can't refund this now. The team will be in touch.";
      if ($vars.classify.output.intent == "refund") return "This ticket has been refunded already.";
      return "Thank you. We have added this to your ticket.";
    next: reply

  reply:
    type: publish
    topic: helpdesk.replies
    key: "{{ $conversation.key }}"
    value: {ticket: "{{ $conversation.key }}", text: "{{ $vars.compose.output }}"}
    next: hold

  # A bare thanks ends the run. Any other message supersedes it, and starts the next.
  hold:
    type: wait
    when: "/^(thanks|thank you)[.!]*$/i.test($event.text.trim())"
    timeout: 2d
    on_timeout: nudge

  nudge:
    type: publish
    topic: helpdesk.replies
    key: "{{ $conversation.key }}"
    value: {ticket: "{{ $conversation.key }}", text: "Is this solved, or can we do more?"}

output:
  reply: "{{ $vars.compose.output }}"
  nudged: "{{ Boolean($vars.nudge) }}"
