# Acknowledges a ticket. It needs the package in this folder: pip install ./examples/plugin
name: helpdesk

models:
  default:
    provider: canned # a provider plugin
    model: acknowledgements
    replies:
      refund: We have passed your refund request to our billing team.
      parcel: We are asking the carrier about your parcel.
    otherwise: Thank you for your message.

input:
  id: id
  fields: {id: string, received: string, order: string, text: string}

monitor:
  alerts:
    # Work stands still: a model or a tool is down, or no worker runs.
    stalled: {type: stalled, above: 1m}

nodes:
  order:
    type: csv_lookup # a tool plugin, used as a node
    file: orders.csv
    column: order
    args: {key: "{{ $vars.start.output.order }}"}
    next: due

  due:
    type: due_date # a node plugin
    received: "{{ $vars.start.output.received }}"
    working_days: 2
    holidays: [2030-01-01]
    next: reply

  reply:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    guardrails:
      - {check: links, allow: [example.com], stage: pre} # a check plugin

output:
  item: "{{ $vars.order.output.item }}"
  due: "{{ $vars.due.output.date }}"
  reply: "{{ $vars.reply.output.content }}"
