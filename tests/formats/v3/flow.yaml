name: stored
partitions: 1
models:
  default: {provider: openai, model: scripted, base_url: "${MODEL_URL}"}
input: {id: id, dedupe: 3650d}
conversation:
  key: "{{ $vars.start.output.ticket }}"
  state: {runs: 0}
  debounce: 3s
  while_waiting: cancel
  keep: 3650d
nodes:
  reply:
    type: agent
    history: 2
    prompt: "{{ $conversation.events.map(e => e.id).join(' ') }}"
    remember: {runs: "{{ $conversation.state.runs + 1 }}"}
    next: route
  route:
    type: switch
    cases:
      - {when: $vars.start.output.then == 'wait', next: hold}
      - {when: $vars.start.output.then == 'ask', next: ask}
      - {when: $vars.start.output.then == 'fetch', next: fetch}
    default: close
  hold:
    type: wait
    when: $event.answers == $vars.start.output.id
    timeout: 3650d
    next: close
  ask: {type: escalation, args: {question: "Refund?"}, next: close}
  fetch: {type: http, url: "${API}/fetch", next: close}
  close: {type: script, code: return $conversation.state.runs}
