# The cases are model-written and model-labelled.
node: classify

evaluators:
  topic: {type: exact_match, target_output_key: topic}

cases:
  - {input: {text: "My card has stopped working in shops."}, expected: {topic: card}}
  - {input: {text: "I left my card in a taxi. Can you freeze it?"}, expected: {topic: card}}
  - {input: {text: "When will my replacement card arrive?"}, expected: {topic: card}}
  - {input: {text: "The chip is cracked and the terminal won't read it."}, expected: {topic: card}}
  - {input: {text: "My transfer to my sister has been pending for three days."}, expected: {topic: transfer}}
  - {input: {text: "Can I cancel a transfer that I scheduled for Friday?"}, expected: {topic: transfer}}
  - {input: {text: "How do I transfer money to an account in Spain?"}, expected: {topic: transfer}}
  - {input: {text: "I sent rent to the wrong account."}, expected: {topic: transfer}}
  - {input: {text: "What is this maintenance fee on my statement?"}, expected: {topic: fee}}
  - {input: {text: "Please refund the late fee, I paid on time."}, expected: {topic: fee}}
  - {input: {text: "Is there a fee for a paper statement?"}, expected: {topic: fee}}
  - {input: {text: "You charged me 5 for going overdrawn by 1."}, expected: {topic: fee}}
  - {input: {text: "The login page keeps saying that my session has expired."}, expected: {topic: login}}
  - {input: {text: "I forgot my username and can't log in."}, expected: {topic: login}}
  - {input: {text: "Face login stopped working after the update."}, expected: {topic: login}}
  - {input: {text: "The password reset email never comes."}, expected: {topic: login}}
