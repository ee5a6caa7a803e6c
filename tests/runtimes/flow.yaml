# Every node type and every kind of wait. An event's `case` picks its path.
name: ${NAME}
partitions: 1

models:
  default: {provider: openai, base_url: "${MODEL}/v1", model: scripted}

input:
  id: id
  dedupe: 1h
  fields:
    case: string
    n: {type: integer, default: 1}

nodes:
  route:
    type: switch
    cases:
      - {when: "$vars.start.output.case == 'agent'", next: ask}
      - {when: "$vars.start.output.case == 'fork'", next: [left, right]}
      - {when: "$vars.start.output.case == 'loop'", next: each}
      - {when: "$vars.start.output.case == 'delay'", next: pause}
      - {when: "$vars.start.output.case == 'escalation'", next: approve}
      - {when: "$vars.start.output.case == 'timeout'", next: hurry}
      - {when: "$vars.start.output.case == 'child'", next: child}
      - {when: "$vars.start.output.case == 'http'", next: call}
    default: double

  double:
    type: script
    code: |
      const { n, size } = $vars.start.output;
      if (n < 0) throw new Error("n is negative");
      return size ? "x".repeat(size) : 2 * n;

  ask:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    tools:
      look_up: {type: http, url: "${API}/look-up/{{ $args.word }}", parameters: {word: string}}
    outputs: {found: string}
    guardrails: [{check: rule, contains: forbidden, scope: agent, stage: pre, action: block}]

  left: {type: script, code: "return 'L'", next: both}
  right:
    type: script
    code: "if ($vars.start.output.n < 0) throw new Error('right fails'); return 'R'"
    next: both
  both: {type: merge}

  each:
    type: for_each
    items: "{{ [1, 2, 3].map(item => item * $vars.start.output.n) }}"
    nodes:
      square: {type: script, code: "return $item * $item"}

  pause: {type: delay, for: "{{ $vars.start.output.n }}ms"}

  approve:
    type: escalation
    args: {question: "Pay {{ $vars.start.output.n }}?"}
    fields: {amount: integer}

  hurry: {type: escalation, args: {question: Quick!}, timeout: 200ms, on_timeout: reject}

  child:
    type: flow
    path: child.yaml
    args: {n: "{{ $vars.start.output.n }}"}
    on_error: recover
  recover: {type: script, code: "return {recovered: $vars.child.error.code}"}

  call: {type: http, url: "${API}/orders/{{ $vars.start.output.order }}"}
