# Every run counts itself and publishes what it saw. Its newest event's `kind` decides the rest.
name: desk
partitions: 4
models:
  default: {provider: openai, model: scripted, base_url: "${MODEL_URL}", max_in_flight: 100}
input:
  topic: desk-events
  when: $event.type == 'message'
  path: data
  id: id
  dedupe: 1d
conversation:
  key: "{{ $metadata.key }}"
  state: {runs: 0, thanks: 0}
  debounce: 0.5s
  max_delay: 1s
  while_waiting: cancel
nodes:
  reply:
    type: agent
    history: 2
    prompt: "{{ $conversation.events.map(e => e.id).join(' ') }}"
    remember: {runs: "{{ $conversation.state.runs + 1 }}"}
    next: post
  post:
    type: connector
    topic: desk-replies
    key: "{{ $conversation.key }}"
    value:
      run_id: "{{ $metadata.run_id }}"
      text: "{{ $vars.reply.output.content }}"
      state: "{{ $conversation.state }}"
    next: route
  route:
    type: switch
    cases:
      - {when: $vars.start.output.kind == 'solve', next: hold}
      - {when: $vars.start.output.kind == 'refund', next: ask}
    default: close
  hold:
    type: wait
    when: $event.kind == 'thanks'
    timeout: 2s
    on_timeout: nudge
    remember: {thanks: "{{ $conversation.state.thanks + 1 }}"}
    next: close
  nudge: {type: script, code: return 'nudged'}
  # It has no timeout, so a cancel that is lost stalls its key.
  ask: {type: escalation, args: {question: "Refund?"}, next: close}
  close:
    type: script
    code: |
      if ($vars.start.output.kind == 'poison') throw new Error('planted');
      return 'closed';
