version: v2
modules:
  - path: protos
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_ENUM]
breaking:
  use: [FILE]
  # The baseline has no options for Go and Java.
  except: [FILE_SAME_GO_PACKAGE, FILE_SAME_JAVA_MULTIPLE_FILES]
  # Only Housekey's own processes call these.
  ignore:
    - protos/housekey/v1/decisions.proto
    - protos/housekey/v1/harness.proto
    - protos/housekey/v1/import_reader.proto
    - protos/housekey/v1/proxy.proto
    - protos/housekey/v1/run_memory.proto
    - protos/housekey/v1/transfer.proto
    - protos/housekey/v1/work.proto
