# S3, DynamoDB and STS in one region. Copy it to connectors/aws.yaml in the Housekey home, and put in your own
# region and buckets. Do not write *.amazonaws.com: anyone can have a bucket or a server there.
name: aws
description: Amazon Web Services
hosts:
  - my-bucket.s3.eu-west-1.amazonaws.com
  - dynamodb.eu-west-1.amazonaws.com
  - sts.eu-west-1.amazonaws.com
signer: aws-sigv4
credential:
  env: AWS_ACCESS_KEY_ID
variables:
  AWS_DEFAULT_REGION: eu-west-1
setup: Run `aws configure export-credentials | housekey connect aws --token-stdin`.
skill: Use the AWS CLI or boto3, which find their key and region in the environment. Presigned URLs do not work.
actions:
  - {name: aws.read, host: "sts.*", match: "POST /", when: {"param:Action": GetCallerIdentity}, risk: read}
  - {name: aws.token, host: "sts.*", match: "* /**", risk: critical, hand_off: true}
  - name: aws.read
    host: dynamodb.*
    match: POST /
    when: {"header:x-amz-target": "*.GetItem|*.Query|*.Scan|*.DescribeTable|*.ListTables"}
    risk: read
  - {name: aws.read, host: "*.s3.*", match: "GET /**", risk: read}
  - {name: aws.upload, host: "*.s3.*", match: "PUT|POST /*/**", risk: write}
  - {name: aws.change, match: "* /**", risk: critical}
