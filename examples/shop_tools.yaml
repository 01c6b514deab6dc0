- name: track_order
  description: Say where an order is.
  parameters:
    type: object
    properties: {order: {type: integer}}
    required: [order]
- name: cancel_order
  description: Cancel an order that has not been shipped.
  parameters:
    type: object
    properties: {order: {type: integer}}
    required: [order]
- name: check_stock
  description: Say how many of a garden tool are in stock.
  parameters:
    type: object
    properties: {product: {type: string}}
    required: [product]
- name: find_store
  description: Give the address and hours of the shop in a city.
  parameters:
    type: object
    properties: {city: {type: string}}
    required: [city]
- name: request_refund
  description: Open a refund for an order.
  parameters:
    type: object
    properties:
      order: {type: integer}
      reason: {enum: [damaged, late, unwanted]}
    required: [order, reason]
- name: book_repair
  description: Book the repair of a tool on a day.
  parameters:
    type: object
    properties:
      product: {type: string}
      date: {type: string, format: date}
    required: [product, date]
