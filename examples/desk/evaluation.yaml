# The cases are model-written and model-labelled.
decisions: {ask_lead: approve}

cases:
  - name: a burst gets one reply
    events:
      - {input: {id: m1, ticket: T-1, text: My kettle leaks.}, status: merged}
      - {input: {id: m2, ticket: T-1, text: I want a refund.}, after: 2s}
      - {input: {id: m3, ticket: T-1, text: Thanks!}, after: 1h, status: delivered}
    expected: {reply: Your refund is on its way., nudged: false}
    tool_counts: {reply: ["=", 1], refund: ["=", 1]}

  - name: it never refunds twice
    events:
      - input: {id: m1, ticket: T-2, text: The lamp came broken. I want a refund.}
      - {input: {id: m2, ticket: T-2, text: Please refund me for the lamp.}, after: 1d}
    expected: {reply: This ticket has been refunded already.}
    expected_state: {refunded: true}
    tool_counts: {refund: ["=", 1]}

  - name: a newer message drops the question
    events:
      - input: {id: m1, ticket: T-3, text: My parcel is lost. I want a refund.}
        decisions: {}
        cause: superseded
      - {input: {id: m2, ticket: T-3, text: The parcel has just arrived. All is well.}, after: 2h}
    expected_state: {refunded: false}
    tool_counts: {refund: ["=", 0]}

  - name: silence gets a nudge, and the desk's own events are skipped
    state: {refunded: true}
    events:
      - record: {type: ticket.tagged, data: {ticket: T-4, tag: hours}}
        status: skipped
      - record: {type: message.created, data: {id: m1, ticket: T-4, author: customer, text: "When does the shop open?"}}
    expected: {reply: Thank you. We have added this to your ticket., nudged: true}
