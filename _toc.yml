# A notebook joins its part by its number.
format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - glob: notebooks/0*
  - caption: Foundations
    chapters:
      - glob: notebooks/1*
  - caption: CTN, step by step
    chapters:
      - glob: notebooks/2*
  - caption: CCLL, step by step
    chapters:
      - glob: notebooks/3*
  - caption: Results
    chapters:
      - glob: notebooks/5[5-9]*
  - caption: Benchmarks
    chapters:
      - glob: notebooks/4*
      - glob: notebooks/5[0-4]*
  - caption: Beyond
    chapters:
      - glob: notebooks/6*
  - caption: Reference
    chapters:
      - file: book/reference/install
      - file: book/reference/command_line
      - file: book/reference/settings
      - file: book/reference/methods
      - file: book/reference/data
      - file: book/reference/own_data
      - file: book/reference/plans
      - file: book/reference/photos
      - file: book/reference/formats
      - file: book/reference/departures
      - file: book/reference/speed
      - file: book/reference/api
      - file: book/reference/glossary
      - file: book/reference/bibliography
      - file: book/reference/contributing
