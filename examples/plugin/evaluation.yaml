evaluators:
  wording: {type: word_overlap, target_output_key: reply, ignore: [a, the]} # an evaluator plugin
cases:
  - name: refund
    input: {id: E1, received: "2030-01-07", order: A1, text: I want a refund.}
    expected: {reply: We have passed your refund request to our billing team.}
  - name: parcel
    input: {id: E2, received: "2030-01-07", order: A2, text: "Where is my parcel?"}
    expected: {reply: We are asking the carrier where your parcel is.}
