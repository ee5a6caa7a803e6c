openapi: 3.1.0
info: {title: Shop, version: "1"}
paths:
  /orders/{order_id}:
    get:
      operationId: getOrder
      summary: Look up an order.
      parameters:
        - {name: order_id, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The order.}
  /refunds:
    post:
      operationId: createRefund
      summary: Pay money back. A repeated Idempotency-Key pays nothing more.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order_id, amount]
              properties:
                order_id: {type: string}
                amount: {type: number, exclusiveMinimum: 0}
      responses:
        "200": {description: The refund.}
