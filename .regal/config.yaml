rules:
  idiomatic:
    directory-package-mismatch:
      level: error
      # An operator's files all lie in one folder and declare one package.
      ignore:
        files: ["examples/policies/*", "tests/rego/*"]
  imports:
    unresolved-reference:
      level: error
      # Sentinel supplies these when it loads a policy.
      except-paths:
        - data.housekey.loaded
        - data.housekey.loaded.*
        - data.housekey.operator.housekey_revision
        - data.housekey.operator.ask_always
  performance:
    with-outside-test-context:
      level: error
      # The tests' helpers are not named test_*.
      ignore:
        files: ["*_test.rego", "tests/rego/*"]
  style:
    external-reference:
      level: error
      ignore:
        files: ["tests/rego/support.rego"]
