name: send-sms-v1
version: 1.0.0
description: Puts a text message in the demo shop's outbox, which is a folder in the workspace.
workspace: true
scaling: {min: 0}
tags: [shop]

inputs:
  - {name: to, type: string, required: true, description: "A phone number, such as +15550100"}
  - {name: text, type: string, required: true, max_length: 160}
outputs:
  - {name: file, type: string, description: Where the message lies}

examples:
  - input: {to: "+15550100", text: Hello}
  - {input: {to: nobody, text: Hello}, error: E_BAD_NUMBER}
errors:
  - {code: E_BAD_NUMBER, meaning: The phone number is wrong, hint: Send + and then only digits}
