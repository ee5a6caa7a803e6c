name: refund

models:
  default:
    provider: ${LLM_PROVIDER:-openai}
    model: ${LLM_MODEL}
    base_url: ${LLM_URL:-}
    api_key: ${LLM_KEY:-}

connections:
  shop:
    openapi: shop.openapi.yaml
    base_url: ${SHOP_URL:-http://127.0.0.1:8600}
    auth: {type: bearer, token: "${SHOP_TOKEN:-example-token}"}
  books:
    database: sqlite:///books.db

input:
  id: order_id
  dedupe: 1h
  fields:
    order_id: string
    text: string

monitor:
  alerts:
    # Work stands still: a model or a tool is down, or no worker runs.
    stalled: {type: stalled, above: 1m}

nodes:
  order:
    type: connector
    connection: shop
    operations: [getOrder]
    args: {order_id: "{{ $vars.start.output.order_id }}"}
    retry: 2
    next: [claim, fraud]

  claim:
    type: agent
    system: You decide whether the shop's return policy covers a customer's request.
    prompt: |
      Order: {{ $vars.order.output }}
      Request: {{ $vars.start.output.text }}
    tools:
      policy: {type: mcp, command: ["${PYTHON:-python3}", policy_server.py], allow: [return_policy]}
    outputs:
      covered: boolean
      reason: string
    next: both

  fraud:
    type: agent
    name: fraud_check
    version: 1
    args:
      request: "{{ $vars.start.output.text }}"
      earlier_refunds: "{{ $vars.order.output.earlier_refunds }}"
    next: both

  both: {type: merge, next: route}

  route:
    type: switch
    cases:
      - {when: "!$vars.claim.output.covered", next: []}
      - {when: "$vars.fraud.output.suspicious || $vars.order.output.total > 100", next: approval}
    default: pay

  approval:
    type: escalation
    args:
      question: Refund order {{ $vars.start.output.order_id }}, of {{ $vars.order.output.total }}?
      reason: "{{ $vars.claim.output.reason }}"
    fields:
      amount: {type: number, exclusiveMinimum: 0}
    assignee: team-leads
    timeout: 2d
    on_timeout: reject
    next: pay

  pay:
    type: connector
    connection: shop
    operations: [createRefund]
    args:
      order_id: "{{ $vars.start.output.order_id }}"
      amount: "{{ $vars.approval?.output.fields.amount ?? $vars.order.output.total }}"
    retry: 2
    next: record

  record:
    type: connector
    connection: books
    # After a crash the statement may run again, so it ignores a row that is already there.
    sql: insert or ignore into refunds (order_id, amount) values (:order_id, :amount)
    args:
      order_id: "{{ $vars.start.output.order_id }}"
      amount: "{{ $vars.pay.output.amount }}"

output:
  refunded: "{{ $vars.pay?.output.amount ?? 0 }}"
  reason: "{{ $vars.claim.output.reason }}"
