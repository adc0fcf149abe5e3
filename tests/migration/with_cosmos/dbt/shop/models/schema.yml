version: 2
models:
  - name: orders
    columns:
      - name: id
        data_tests: [unique, not_null]
