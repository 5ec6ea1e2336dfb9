format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - glob: notebooks/0*
      - file: book/choosing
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
      - glob: notebooks/57*
      - glob: notebooks/5[568]*
      - glob: notebooks/68*
      - glob: notebooks/59*
  - caption: Benchmarks
    chapters:
      - glob: notebooks/4[0-47]*
      - glob: notebooks/5[034]*
      - glob: notebooks/7[0-5]*
      - file: book/not_run
        sections:
          - glob: notebooks/4[5689]*
          - glob: notebooks/5[12]*
  - caption: Beyond
    chapters:
      - glob: notebooks/6[0-7]*
  - caption: Text, and long streams
    chapters:
      - glob: notebooks/8*
  - caption: Reference
    chapters:
      - file: book/reference/install
      - file: book/reference/command_line
      - file: book/reference/settings
      - file: book/reference/methods
      - file: book/reference/data
      - file: book/reference/protocols
      - file: book/reference/pretrained
      - file: book/reference/own_data
      - file: book/reference/own_method
      - file: book/reference/plans
      - file: book/reference/compare
      - file: book/reference/photos
      - file: book/reference/formats
      - file: book/reference/departures
      - file: book/reference/speed
      - file: book/reference/api
      - file: book/reference/glossary
      - file: book/reference/bibliography
      - file: book/reference/contributing
