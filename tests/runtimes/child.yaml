name: ${NAME}_child
partitions: 1

input:
  fields: {n: integer}

nodes:
  triple:
    type: script
    code: "if ($vars.start.output.n < 0) throw new Error('no'); return 3 * $vars.start.output.n"
