name: ${NAME}
partitions: 1
input: {id: id}
conversation: {key: "{{ $vars.start.output.t }}"}
nodes:
  ask:
    type: escalation
    args: {question: "Go?"}
    remember: {asked: true}
    next: hold
  hold: {type: wait, next: file}
  file: {type: script, code: return 1}
