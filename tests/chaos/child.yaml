name: chaos_child
partitions: 1
input: {fields: {n: integer}}
nodes:
  echo: {type: script, code: return $vars.start.output.n}
