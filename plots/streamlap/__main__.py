from streamlap.cli import app

app(prog_name="streamlap")
