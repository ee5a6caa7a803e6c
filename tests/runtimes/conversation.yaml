# What needs a conversation.
name: ${NAME}_keyed
partitions: 4

input: {id: id}

conversation:
  key: "{{ $vars.start.output.t }}"
  debounce: 3s

nodes:
  hold: {type: wait, when: $event.thanks, timeout: 1h, remember: {done: true}}
