# Every event passes three nodes. Every tenth also passes each kind of wait.
name: chaos
partitions: 3
models:
  default: {provider: openai, model: scripted, base_url: "${MODEL_URL}", max_in_flight: 100, fallback: spare}
  spare: {provider: openai, model: spare, base_url: "${MODEL_URL}", max_in_flight: 100}
input:
  topic: chaos-events
  id: n
  fields: {n: integer, text: string}
nodes:
  read:
    type: agent
    prompt: "read {{ $vars.start.output.n }}"
    outputs: {n: integer}
    next: act
  act:
    type: agent
    prompt: "act {{ $vars.read.output.n }}"
    outputs: {n: integer}
    tools:
      pay: {type: http, method: POST, url: "${SHOP_URL}/{{ $args.n }}", parameters: {n: integer}}
    next: route
  route:
    type: switch
    cases: [{when: $vars.act.output.n % 10 == 0, next: [nap, each, ask]}]
    default: file
  nap: {type: delay, for: 2s, next: join}
  each:
    type: for_each
    items: [1, 2]
    nodes:
      call: {type: flow, path: child.yaml, args: {n: "{{ $vars.act.output.n * $item }}"}}
    next: join
  ask: {type: escalation, args: {question: "Pay?"}, timeout: 4s, on_timeout: approve, next: join}
  join: {type: merge, next: file}
  file:
    type: script
    code: |
      return {n: $vars.act.output.n, children: $vars.each?.output ?? null};
