name: stored
partitions: 1
models:
  default: {provider: openai, model: scripted, base_url: "${MODEL_URL}"}
input: {id: id, dedupe: 3650d, fields: {id: string, text: string}}
nodes:
  route:
    type: switch
    cases:
      - {when: $vars.start.output.id == 'done', next: finish}
      - {when: $vars.start.output.id == 'failed', next: fetch}
      - {when: $vars.start.output.id == 'packed', next: queued}
      - {when: $vars.start.output.id == 'saved', next: payer}
    default: [quick, nap, each]
  fetch: {type: http, url: "${API}/fetch"}
  queued: {type: script, code: return $vars.start.output.text.length}
  payer:
    type: agent
    prompt: pay
    tools: {pay: {type: http, method: POST, url: "${API}/pay"}}
  quick: {type: script, code: return 1, next: join}
  nap: {type: delay, for: 20s, next: join}
  each:
    type: for_each
    items: [0, 1]
    nodes:
      ask:
        type: agent
        prompt: "{{ $index ? $vars.start.output.text : 'nothing' }}"
        guardrails: [{check: pii, entities: [email], stage: pre, action: mask}]
        unmask: true
        tools: {lead: {type: escalation}}
    next: join
  join: {type: merge, next: finish}
  finish: {type: script, code: "return $vars.each?.output ?? 'done'"}
