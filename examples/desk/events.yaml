# One ticket, as the desk's topic has it. The events are model-written.
- record: {type: ticket.created, data: {ticket: T-17, channel: email}}
- record: {type: message.created, data: {id: m1, ticket: T-17, author: customer, text: My kettle leaks.}}
- record: {type: ticket.tagged, data: {ticket: T-17, tag: kitchen}}
- record: {type: message.created, data: {id: m2, ticket: T-17, author: customer, text: I want a refund.}}
  after: 2s
- record: {type: message.created, data: {id: m3, ticket: T-17, author: customer, text: Please refund it to my card.}}
  after: 1h
