name: fraud_check
version: 1
description: Says whether a refund request looks like fraud.

models:
  default:
    provider: ${LLM_PROVIDER:-openai}
    model: ${LLM_MODEL}
    base_url: ${LLM_URL:-}
    api_key: ${LLM_KEY:-}

monitor:
  alerts:
    # Work stands still: a model or a tool is down, or no worker runs.
    stalled: {type: stalled, above: 1m}

agent:
  inputs:
    request: string
    earlier_refunds: integer
  system: You look for signs of refund fraud.
  prompt: |
    Earlier refunds: {{ $inputs.earlier_refunds }}
    Request: {{ $inputs.request }}
  outputs:
    suspicious: boolean
