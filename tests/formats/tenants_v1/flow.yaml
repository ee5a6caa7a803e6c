name: stored
partitions: 1
models:
  default: {provider: openai, base_url: "${MODEL_URL}/v1", model: scripted, max_in_flight: 1}
input: {id: id, dedupe: 30000d, tenant: "{{ $vars.start.output.account }}"}
conversation: {key: "{{ $vars.start.output.ticket }}", state: {runs: 0}}
nodes:
  reply:
    type: agent
    prompt: "{{ $metadata.tenant }}"
    remember: {runs: "{{ $conversation.state.runs + 1 }}"}
output: "{{ $conversation.state.runs }}"
