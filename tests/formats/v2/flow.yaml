name: stored
partitions: 1
models:
  default: {provider: openai, model: scripted, base_url: "${MODEL_URL}"}
input: {id: id}
nodes:
  read: {type: script, code: return $vars.start.output.id, next: ask}
  ask: {type: agent, prompt: "{{ $vars.read.output }}", next: file}
  file: {type: script, code: return $vars.ask.output.content}
