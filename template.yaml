AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Stillair, Airflow's scheduling model on Lambda, DynamoDB and SQS

# Tables and queues are named as Stillair's names.py says. The stack's name is their prefix,
# and must be at most 36 characters for every queue's name to fit SQS's 80.
# Add resources of your own outside the marked sections.

Parameters:
  PauseNewDags:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether a newly published DAG starts paused, unless the DAG itself says.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]
    Description: Days for which the scheduler's and the tasks' logs are kept.
  RunRetentionDays:
    Type: String
    Default: "90"
    AllowedPattern: 0|[1-9][0-9]{0,3}
    ConstraintDescription: must be a whole number from 0 to 9999
    Description: Days for which a finished run keeps its tasks' tries and results, and the audit log an entry. 0 is for ever.
  EventRetentionDays:
    Type: String
    Default: "90"
    AllowedPattern: 0|1[4-9]|[2-9][0-9]|[1-9][0-9]{2,3}
    ConstraintDescription: must be 0, or from 14 to 9999, since SQS can repeat a message for 14 days
    Description: Days for which an event is kept, and its id remembered. 0 is for ever.

# BEGIN conditions: written from the settings
Conditions:
  RunsExpire:
    Fn::Not:
    - Fn::Equals:
      - !Ref 'RunRetentionDays'
      - '0'
# END conditions

Globals:
  Function:
    Architectures: [arm64]
    # Scheduler, worker and wake queue form a loop, which Lambda would stop after about 16 turns.
    RecursiveLoop: Allow
    Environment:
      Variables:
        STILLAIR_STACK: !Ref AWS::StackName
        STILLAIR_BUCKET: !Ref Bucket
        STILLAIR_QUEUE_URL_PREFIX: !Sub https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/

Resources:
  # The tables outlive the stack. No rollback can delete them, so a first deploy makes them as late as it can.
  DagsTable:
    Type: AWS::DynamoDB::Table
    DependsOn: [EventsQueuePolicy, SchedulerRole, Notifier, HttpApiStage, HttpApiPermission, HttpApiRoute, ProducerPolicy, ViewerPolicy, ReaderPolicy, PublisherPolicy, OperatorPolicy, BackupPolicy, TasksDefault3214a48dWorker]
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-dags
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: gsi1pk, AttributeType: S}
        - {AttributeName: gsi1sk, AttributeType: S}
        - {AttributeName: gsi2pk, AttributeType: S}
        - {AttributeName: gsi2sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: gsi1
          KeySchema: [{AttributeName: gsi1pk, KeyType: HASH}, {AttributeName: gsi1sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: gsi2
          KeySchema: [{AttributeName: gsi2pk, KeyType: HASH}, {AttributeName: gsi2sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_119
          comment: Unless [security] has a kms_key, DynamoDB encrypts the table with a key that AWS owns.

  RunsTable:
    Type: AWS::DynamoDB::Table
    DependsOn: [EventsQueuePolicy, SchedulerRole, Notifier, HttpApiStage, HttpApiPermission, HttpApiRoute, ProducerPolicy, ViewerPolicy, ReaderPolicy, PublisherPolicy, OperatorPolicy, BackupPolicy, TasksDefault3214a48dWorker]
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-runs
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: gsi1pk, AttributeType: S}
        - {AttributeName: gsi1sk, AttributeType: S}
        - {AttributeName: gsi2pk, AttributeType: S}
        - {AttributeName: gsi2sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: gsi1
          KeySchema: [{AttributeName: gsi1pk, KeyType: HASH}, {AttributeName: gsi1sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: gsi2
          KeySchema: [{AttributeName: gsi2pk, KeyType: HASH}, {AttributeName: gsi2sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_119
          comment: Unless [security] has a kms_key, DynamoDB encrypts the table with a key that AWS owns.

  PartitionsTable:
    Type: AWS::DynamoDB::Table
    DependsOn: [EventsQueuePolicy, SchedulerRole, Notifier, HttpApiStage, HttpApiPermission, HttpApiRoute, ProducerPolicy, ViewerPolicy, ReaderPolicy, PublisherPolicy, OperatorPolicy, BackupPolicy, TasksDefault3214a48dWorker]
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-partitions
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: gsi1pk, AttributeType: S}
        - {AttributeName: gsi1sk, AttributeType: S}
        - {AttributeName: gsi2pk, AttributeType: S}
        - {AttributeName: gsi2sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: gsi1
          KeySchema: [{AttributeName: gsi1pk, KeyType: HASH}, {AttributeName: gsi1sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: gsi2
          KeySchema: [{AttributeName: gsi2pk, KeyType: HASH}, {AttributeName: gsi2sk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_119
          comment: Unless [security] has a kms_key, DynamoDB encrypts the table with a key that AWS owns.

  # Retained with the tables, whose items point into it.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      VersioningConfiguration:
        Status: Enabled
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
            # As far back as the tables can be restored.
            NoncurrentVersionExpiration: {NoncurrentDays: 35}
            ExpiredObjectDeleteMarker: true
          # Well after the items that point to them.
          - {Status: Enabled, Prefix: evaluations/, ExpirationInDays: 60}
          - {Status: Enabled, Prefix: launches/, ExpirationInDays: 60}
          # For tasks' own files.
          - {Status: Enabled, Prefix: scratch/, ExpirationInDays: 30, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          # The audit log.
          - !If
            - RunsExpire
            - {Status: Enabled, Prefix: changes/, ExpirationInDays: !Ref RunRetentionDays}
            - !Ref AWS::NoValue
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_18
          comment: Access logs need another bucket. Your trail's data events can record access.

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {"aws:SecureTransport": "false"}
          # The audit log can only be added to.
          - Effect: Deny
            Principal: "*"
            Action: [s3:DeleteObject, s3:DeleteObjectVersion]
            Resource: !Sub "${Bucket.Arn}/changes/*"
          - Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource: !Sub "${Bucket.Arn}/changes/*"
            Condition:
              "Null": {"s3:if-none-match": "true"}
              Bool: {"s3:ObjectCreationOperation": "true"}

  EventsDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-events
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  WakeQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-wake
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WakeDeadLetters.Arn, maxReceiveCount: 5}
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  WakeDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-wake
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  Library:
    Type: AWS::Serverless::LayerVersion
    Properties:
      LayerName: !Sub ${AWS::StackName}-library
      ContentUri: .
      CompatibleRuntimes: [python3.12]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: arm64
      # `sam build --cached` watches ContentUri, the whole project. SAM copies only this folder, and runs its Makefile.
      ProjectRootDirectory: infra
      WorkingDirectory: .

  SchedulerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /stillair/${AWS::StackName}/scheduler
      RetentionInDays: !Ref LogRetentionDays
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_158
          comment: Unless [security] has a kms_key, CloudWatch encrypts the log with a key that AWS owns.

  Scheduler:
    Type: AWS::Serverless::Function
    DependsOn: [DagsTable, RunsTable, PartitionsTable]
    Properties:
      CodeUri: functions/scheduler/
      Runtime: python3.12
      Handler: app.handler
      Layers: [!Ref Library]
      Role: !GetAtt SchedulerRole.Arn
      MemorySize: 1024
      Timeout: 60
      LoggingConfig: {LogGroup: !Ref SchedulerLogs}
      # Schedules invoke it asynchronously, and Lambda would repeat a tick and keep it for six hours.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Environment:
        Variables:
          STILLAIR_RUN_RETENTION_DAYS: !Ref RunRetentionDays
          STILLAIR_EVENT_RETENTION_DAYS: !Ref EventRetentionDays
          STILLAIR_MONITORING: '{"channels":{"topic":{"service":"sns","to":["topic"]}}}'
      Events:
        Events:
          Type: SQS
          Properties:
            Queue: !GetAtt EventsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
        Wake:
          Type: SQS
          Properties:
            Queue: !GetAtt WakeQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
        Tick:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-tick
            ScheduleExpression: rate(1 minute)
            Input: '{"kind": "tick"}'
            # The next tick does whatever a lost one would have done.
            RetryPolicy: {MaximumRetryAttempts: 0}
            RoleArn: !GetAtt SchedulesRole.Arn
        Sweep:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-sweep
            # Away from the full hour, when most DAGs are due.
            ScheduleExpression: cron(37 * * * ? *)
            Input: '{"kind": "sweep"}'
            RetryPolicy: {MaximumRetryAttempts: 0}
            RoleArn: !GetAtt SchedulesRole.Arn
        Survey:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-survey
            ScheduleExpression: rate(5 minutes)
            Input: '{"kind": "survey"}'
            RetryPolicy: {MaximumRetryAttempts: 0}
            RoleArn: !GetAtt SchedulesRole.Arn
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_115
          comment: A new account can reserve no concurrency. Task queues and the API have limits.
        - id: CKV_AWS_116
          comment: Each SQS trigger has dead letters, and a tick repairs any other lost call.
        - id: CKV_AWS_117
          comment: No function listens on a network. Give a queue subnets to put task code in your VPC.
        - id: CKV_AWS_173
          comment: Lambda encrypts them with an AWS-managed key, and Stillair puts no secret there.

  # BEGIN resources: written from the settings
  EventsQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub '${AWS::StackName}-events'
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt 'EventsDeadLetters.Arn'
        maxReceiveCount: 300
      Tags:
      - Key: stillair:bucket
        Value: !Ref 'Bucket'
      - Key: stillair:pause-new-dags
        Value: !Ref 'PauseNewDags'
      - Key: stillair:secrets-prefix
        Value: airflow
      - Key: stillair:has-routes
        Value: 'false'
      - Key: stillair:sends-email
        Value: 'false'
      - Key: stillair:api-url
        Value: !GetAtt 'HttpApi.ApiEndpoint'
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  EventsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
      - !Ref 'EventsQueue'
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Deny
          Principal: '*'
          Action: sqs:SendMessage
          Resource: !GetAtt 'EventsQueue.Arn'
          Condition:
            Bool:
              aws:SecureTransport: 'false'
              aws:PrincipalIsAWSService: 'false'

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: sts:AssumeRole
          Principal:
            Service: lambda.amazonaws.com
      Policies:
      - PolicyName: scheduler
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Effect: Allow
            Action:
            - dynamodb:BatchGetItem
            - dynamodb:Query
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub '${Bucket.Arn}/*'
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt 'Bucket.Arn'
          - Effect: Allow
            Action:
            - dynamodb:ConditionCheckItem
            - dynamodb:DeleteItem
            - dynamodb:UpdateItem
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            Condition:
              ForAllValues:StringNotLike:
                dynamodb:LeadingKeys:
                - CHANGE#*
          - Effect: Allow
            Action:
            - s3:AbortMultipartUpload
            - s3:DeleteObject
            - s3:PutObject
            Resource:
            - !Sub '${Bucket.Arn}/runs/*'
            - !Sub '${Bucket.Arn}/events/*'
            - !Sub '${Bucket.Arn}/evaluations/*'
            - !Sub '${Bucket.Arn}/values/*'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'WakeQueue.Arn'
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub '${Bucket.Arn}/changes/*'
          - Effect: Allow
            Action:
            - sqs:ChangeMessageVisibility
            - sqs:DeleteMessage
            - sqs:GetQueueAttributes
            - sqs:ReceiveMessage
            Resource:
            - !GetAtt 'EventsQueue.Arn'
            - !GetAtt 'WakeQueue.Arn'
          - Effect: Allow
            Action:
            - sqs:GetQueueUrl
            - sqs:ListQueueTags
            Resource:
            - !GetAtt 'EventsQueue.Arn'
            - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource:
            - !GetAtt 'AlertsQueue.Arn'
            - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
          - Effect: Allow
            Action: sqs:ListQueues
            Resource: '*'
          - Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource: !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-*'
          - Effect: Allow
            Action:
            - logs:CreateLogStream
            - logs:PutLogEvents
            Resource: !GetAtt 'SchedulerLogs.Arn'

  SchedulesRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: sts:AssumeRole
          Principal:
            Service: scheduler.amazonaws.com
          Condition:
            StringEquals:
              aws:SourceAccount: !Ref 'AWS::AccountId'
      Policies:
      - PolicyName: schedules
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt 'Scheduler.Arn'

  TopicKey:
    Type: AWS::KMS::Key
    Properties:
      Description: !Sub 'Encrypts the topic ${AWS::StackName}-alarms'
      KeyPolicy:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: kms:*
          Resource: '*'
          Principal:
            AWS: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:root'
        - Effect: Allow
          Action:
          - kms:Decrypt
          - kms:GenerateDataKey*
          Resource: '*'
          Principal:
            Service: cloudwatch.amazonaws.com
          Condition:
            StringEqualsIfExists:
              aws:SourceAccount: !Ref 'AWS::AccountId'
      PendingWindowInDays: 7
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_7
          comment: Unless [security] has a kms_key, this protects only alerts on their way. Rotation triples its price.

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub '${AWS::StackName}-alarms'
      KmsMasterKeyId: !GetAtt 'TopicKey.Arn'

  AlertsQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub '${AWS::StackName}-alerts'
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt 'AlertsDeadLetters.Arn'
        maxReceiveCount: 5
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  AlertsDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub '${AWS::StackName}-dead-alerts'
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  NotifierLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub '/stillair/${AWS::StackName}/notifier'
      RetentionInDays: !Ref 'LogRetentionDays'
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_158
          comment: Unless [security] has a kms_key, CloudWatch encrypts the log with a key that AWS owns.

  NotifierRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: sts:AssumeRole
          Principal:
            Service: lambda.amazonaws.com
      Policies:
      - PolicyName: notifier
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Effect: Allow
            Action: dynamodb:BatchGetItem
            Resource: !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - Effect: Allow
            Action:
            - dynamodb:ConditionCheckItem
            - dynamodb:DeleteItem
            - dynamodb:UpdateItem
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                - DISPATCH#*
                - FAILURE#*
                - LINEAGE#*
                - OUTBOX#*
                - TRIAL#*
          - Effect: Allow
            Action:
            - sqs:ChangeMessageVisibility
            - sqs:DeleteMessage
            - sqs:GetQueueAttributes
            - sqs:ReceiveMessage
            Resource: !GetAtt 'AlertsQueue.Arn'
          - Effect: Allow
            Action:
            - logs:CreateLogStream
            - logs:PutLogEvents
            Resource: !GetAtt 'NotifierLogs.Arn'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'AlertsQueue.Arn'
          - Effect: Allow
            Action: sns:Publish
            Resource:
            - !Ref 'Topic'
          - Effect: Allow
            Action:
            - kms:Decrypt
            - kms:GenerateDataKey*
            Resource: !GetAtt 'TopicKey.Arn'
            Condition:
              StringEquals:
                kms:ViaService:
                - !Sub 'sns.${AWS::Region}.amazonaws.com'

  Notifier:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/notifier/
      Runtime: python3.12
      Handler: app.handler
      Layers:
      - !Ref 'Library'
      Role: !GetAtt 'NotifierRole.Arn'
      MemorySize: 512
      Timeout: 60
      LoggingConfig:
        LogGroup: !Ref 'NotifierLogs'
      Environment:
        Variables:
          STILLAIR_MONITORING: '{"channels":{"topic":{"service":"sns","to":["topic"]}}}'
          STILLAIR_SECRETS_PREFIX: airflow
          STILLAIR_TOPIC: !Ref 'Topic'
      Events:
        Alerts:
          Type: SQS
          Properties:
            Queue: !GetAtt 'AlertsQueue.Arn'
            BatchSize: 1
            FunctionResponseTypes:
            - ReportBatchItemFailures
            ScalingConfig:
              MaximumConcurrency: 4
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_115
          comment: A new account can reserve no concurrency. Task queues and the API have limits.
        - id: CKV_AWS_116
          comment: Each SQS trigger has dead letters, and a tick repairs any other lost call.
        - id: CKV_AWS_117
          comment: No function listens on a network. Give a queue subnets to put task code in your VPC.
        - id: CKV_AWS_173
          comment: Lambda encrypts them with an AWS-managed key, and Stillair puts no secret there.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref 'AWS::StackName'
      ProtocolType: HTTP

  HttpApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref 'HttpApi'
      StageName: '$default'
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: 50
        ThrottlingBurstLimit: 100
      AccessLogSettings:
        DestinationArn: !Sub 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${ApiAccessLogs}'
        Format: '{"time": "$context.requestTime", "request_id": "$context.requestId", "ip": "$context.identity.sourceIp", "method": "$context.httpMethod", "status": "$context.status", "bytes": "$context.responseLength", "milliseconds": "$context.responseLatency", "error": "$context.error.message", "integration_error": "$context.integrationErrorMessage", "caller": "$context.identity.userArn", "path": "$context.path"}'

  HttpApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref 'HttpApi'
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt 'Api.Arn'
      PayloadFormatVersion: '2.0'

  HttpApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref 'Api'
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*'

  HttpApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref 'HttpApi'
      RouteKey: ANY /{proxy+}
      AuthorizationType: AWS_IAM
      Target: !Sub 'integrations/${HttpApiIntegration}'

  ApiAccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub '/stillair/${AWS::StackName}/api-access'
      RetentionInDays: !Ref 'LogRetentionDays'
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_158
          comment: Unless [security] has a kms_key, CloudWatch encrypts the log with a key that AWS owns.

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub '/stillair/${AWS::StackName}/api'
      RetentionInDays: !Ref 'LogRetentionDays'
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_158
          comment: Unless [security] has a kms_key, CloudWatch encrypts the log with a key that AWS owns.

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: sts:AssumeRole
          Principal:
            Service: lambda.amazonaws.com
      Policies:
      - PolicyName: api
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Effect: Allow
            Action:
            - sqs:GetQueueUrl
            - sqs:ListQueueTags
            Resource: !GetAtt 'EventsQueue.Arn'
          - Effect: Allow
            Action:
            - dynamodb:BatchGetItem
            - dynamodb:Query
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub '${Bucket.Arn}/*'
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt 'Bucket.Arn'
          - Effect: Allow
            Action:
            - dynamodb:ConditionCheckItem
            - dynamodb:DeleteItem
            - dynamodb:UpdateItem
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            Condition:
              ForAllValues:StringNotLike:
                dynamodb:LeadingKeys:
                - CHANGE#*
          - Effect: Allow
            Action:
            - s3:AbortMultipartUpload
            - s3:DeleteObject
            - s3:PutObject
            Resource:
            - !Sub '${Bucket.Arn}/*'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'WakeQueue.Arn'
          - Effect: Allow
            Action:
            - sqs:GetQueueUrl
            - sqs:ListQueueTags
            Resource: !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'EventsQueue.Arn'
          - Effect: Allow
            Action: logs:FilterLogEvents
            Resource: !Sub 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stillair/${AWS::StackName}/*'
          - Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource:
            - !GetAtt 'EventsQueue.Arn'
            - !GetAtt 'WakeQueue.Arn'
            - !GetAtt 'AlertsQueue.Arn'
            - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
            - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-*'
          - Effect: Allow
            Action: scheduler:GetSchedule
            Resource:
            - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-tick'
            - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-survey'
            - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-sweep'
          - Effect: Allow
            Action: sns:ListSubscriptionsByTopic
            Resource: !Ref 'Topic'
          - Effect: Allow
            Action:
            - cloudwatch:DescribeAlarms
            - cloudwatch:GetMetricData
            - lambda:GetAccountSettings
            - lambda:ListEventSourceMappings
            - sqs:ListQueues
            Resource: '*'
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource:
            - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/connections/*'
            - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/variables/*'
          - Effect: Allow
            Action:
            - ssm:GetParameter
            - ssm:DeleteParameter
            - ssm:PutParameter
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections/*'
          - Effect: Allow
            Action: ssm:GetParametersByPath
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections'
          - Effect: Allow
            Action:
            - ssm:GetParameter
            - ssm:DeleteParameter
            - ssm:PutParameter
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables/*'
          - Effect: Allow
            Action: ssm:GetParametersByPath
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource:
            - !GetAtt 'AlertsQueue.Arn'
            - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
          - Effect: Allow
            Action:
            - sqs:ChangeMessageVisibility
            - sqs:DeleteMessage
            - sqs:ReceiveMessage
            Resource: !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-*'
          - Effect: Allow
            Action: secretsmanager:ListSecrets
            Resource: '*'
          - Effect: Allow
            Action:
            - logs:CreateLogStream
            - logs:PutLogEvents
            Resource: !GetAtt 'ApiLogs.Arn'

  Api:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/api/
      Runtime: python3.12
      Handler: app.handler
      Layers:
      - !Ref 'Library'
      Role: !GetAtt 'ApiRole.Arn'
      MemorySize: 1769
      Timeout: 29
      LoggingConfig:
        LogGroup: !Ref 'ApiLogs'
      Environment:
        Variables:
          STILLAIR_RUN_RETENTION_DAYS: !Ref 'RunRetentionDays'
          STILLAIR_EVENT_RETENTION_DAYS: !Ref 'EventRetentionDays'
          STILLAIR_SECRETS_PREFIX: airflow
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_115
          comment: A new account can reserve no concurrency. Task queues and the API have limits.
        - id: CKV_AWS_116
          comment: Each SQS trigger has dead letters, and a tick repairs any other lost call.
        - id: CKV_AWS_117
          comment: No function listens on a network. Give a queue subnets to put task code in your VPC.
        - id: CKV_AWS_173
          comment: Lambda encrypts them with an AWS-managed key, and Stillair puts no secret there.

  ProducerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Send asset events
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          - sqs:SendMessage*
          Resource: !GetAtt 'EventsQueue.Arn'

  ViewerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: See DAGs, runs, events, XComs and logs
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          Resource: !GetAtt 'EventsQueue.Arn'
        - Effect: Allow
          Action: execute-api:Invoke
          Resource:
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/console/*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/events*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/lineage*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/me'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/partitions*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/queues*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/rejectedEvents*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/why*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/asset*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/backfills*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/dag*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/eventLogs*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/importErrors*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/monitor*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/pools*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/version*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/openapi.json'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/POST/api/v2/dags/~/dagRuns/list'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/POST/api/v2/dags/~/dagRuns/~/taskInstances/list'

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Run the commands that only read, and read all that is stored, unmasked
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueAttributes
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          Resource: !GetAtt 'EventsQueue.Arn'
        - Effect: Allow
          Action: sqs:GetQueueAttributes
          Resource:
          - !GetAtt 'AlertsQueue.Arn'
          - !GetAtt 'WakeQueue.Arn'
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-*'
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
        - Effect: Allow
          Action: scheduler:GetSchedule
          Resource:
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-survey'
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-sweep'
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-tick'
        - Effect: Allow
          Action: sns:ListSubscriptionsByTopic
          Resource: !Ref 'Topic'
        - Effect: Allow
          Action:
          - cloudwatch:DescribeAlarms
          - cloudwatch:GetMetricData
          - lambda:GetAccountSettings
          - lambda:ListEventSourceMappings
          - sqs:ListQueues
          Resource: '*'
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:Query
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
        - Effect: Allow
          Action: s3:GetObject
          Resource: !Sub '${Bucket.Arn}/*'
        - Effect: Allow
          Action: s3:ListBucket
          Resource: !GetAtt 'Bucket.Arn'
        - Effect: Allow
          Action: logs:FilterLogEvents
          Resource: !Sub 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stillair/${AWS::StackName}/*'
        - Effect: Allow
          Action: execute-api:Invoke
          Resource:
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/console/*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/events*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/lineage*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/me'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/partitions*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/queues*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/rejectedEvents*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/why*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/asset*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/backfills*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/dag*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/eventLogs*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/importErrors*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/monitor*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/pools*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/v2/version*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/openapi.json'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/POST/api/v2/dags/~/dagRuns/list'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/POST/api/v2/dags/~/dagRuns/~/taskInstances/list'

  PublisherPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Publish, pause and roll back DAGs, and read the secrets that their files load
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          Resource:
          - !GetAtt 'EventsQueue.Arn'
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:Query
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
        - Effect: Allow
          Action: s3:GetObject
          Resource: !Sub '${Bucket.Arn}/*'
        - Effect: Allow
          Action: s3:ListBucket
          Resource: !GetAtt 'Bucket.Arn'
        - Effect: Allow
          Action:
          - dynamodb:ConditionCheckItem
          - dynamodb:DeleteItem
          - dynamodb:UpdateItem
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          Condition:
            ForAllValues:StringNotLike:
              dynamodb:LeadingKeys:
              - CHANGE#*
        - Effect: Allow
          Action:
          - s3:AbortMultipartUpload
          - s3:DeleteObject
          - s3:PutObject
          Resource:
          - !Sub '${Bucket.Arn}/bundles/*'
          - !Sub '${Bucket.Arn}/evaluations/*'
          - !Sub '${Bucket.Arn}/values/*'
        - Effect: Allow
          Action: sqs:SendMessage*
          Resource: !GetAtt 'WakeQueue.Arn'
        - Effect: Allow
          Action: s3:PutObject
          Resource: !Sub '${Bucket.Arn}/changes/*'
        - Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource:
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/variables/*'
        - Effect: Allow
          Action: ssm:GetParameter
          Resource:
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables/*'
        - Effect: Allow
          Action: execute-api:Invoke
          Resource:
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/DELETE/api/stillair/v1/definitions*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/definitions*'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/api/stillair/v1/me'
          - !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/PUT/api/stillair/v1/definitions*'

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Do all that the commands can
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueAttributes
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          - sqs:SendMessage*
          Resource:
          - !GetAtt 'EventsQueue.Arn'
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-tasks-*'
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:Query
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
        - Effect: Allow
          Action:
          - s3:AbortMultipartUpload
          - s3:DeleteObject
          - s3:GetObject
          - s3:PutObject
          Resource: !Sub '${Bucket.Arn}/*'
        - Effect: Allow
          Action: s3:ListBucket
          Resource: !GetAtt 'Bucket.Arn'
        - Effect: Allow
          Action:
          - dynamodb:ConditionCheckItem
          - dynamodb:DeleteItem
          - dynamodb:UpdateItem
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
          Condition:
            ForAllValues:StringNotLike:
              dynamodb:LeadingKeys:
              - CHANGE#*
        - Effect: Allow
          Action:
          - sqs:GetQueueAttributes
          - sqs:SendMessage*
          Resource:
          - !GetAtt 'AlertsQueue.Arn'
          - !GetAtt 'WakeQueue.Arn'
        - Effect: Allow
          Action:
          - logs:FilterLogEvents
          - logs:GetQueryResults
          - logs:StartQuery
          Resource: !Sub 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stillair/${AWS::StackName}/*'
        - Effect: Allow
          Action:
          - sqs:ChangeMessageVisibility
          - sqs:DeleteMessage
          - sqs:GetQueueAttributes
          - sqs:ReceiveMessage
          Resource: !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-*'
        - Effect: Allow
          Action: scheduler:GetSchedule
          Resource:
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-survey'
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-sweep'
          - !Sub 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/default/${AWS::StackName}-tick'
        - Effect: Allow
          Action: sns:ListSubscriptionsByTopic
          Resource: !Ref 'Topic'
        - Effect: Allow
          Action:
          - cloudwatch:DescribeAlarms
          - cloudwatch:GetMetricData
          - lambda:GetAccountSettings
          - lambda:ListEventSourceMappings
          - secretsmanager:ListSecrets
          - sqs:ListQueues
          Resource: '*'
        - Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource:
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/variables/*'
        - Effect: Allow
          Action:
          - ssm:DeleteParameter
          - ssm:GetParameter
          - ssm:PutParameter
          Resource:
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables/*'
        - Effect: Allow
          Action: ssm:GetParametersByPath
          Resource:
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections'
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables'
        - Effect: Allow
          Action:
          - cloudwatch:DescribeAlarmHistory
          - cloudwatch:GetDashboard
          - cloudwatch:SetAlarmState
          Resource:
          - !Sub 'arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${AWS::StackName}: alerts undelivered'
          - !Sub 'arn:${AWS::Partition}:cloudwatch::${AWS::AccountId}:dashboard/${AWS::StackName}'
        - Effect: Allow
          Action: execute-api:Invoke
          Resource: !Sub 'arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/*'

  BackupPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Back up all that is stored, with the secrets, and replace it by a backup
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action:
          - sqs:GetQueueUrl
          - sqs:ListQueueTags
          Resource: !GetAtt 'EventsQueue.Arn'
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:DescribeContinuousBackups
          - dynamodb:Query
          - dynamodb:RestoreTableToPointInTime
          - dynamodb:Scan
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:Query
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
        - Effect: Allow
          Action:
          - s3:AbortMultipartUpload
          - s3:GetObject
          - s3:GetObjectVersion
          - s3:PutObject
          Resource: !Sub '${Bucket.Arn}/*'
        - Effect: Allow
          Action:
          - s3:ListBucket
          - s3:ListBucketVersions
          Resource: !GetAtt 'Bucket.Arn'
        - Effect: Allow
          Action:
          - dynamodb:BatchWriteItem
          - dynamodb:UpdateItem
          Resource:
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
          - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
          Condition:
            ForAllValues:StringNotLike:
              dynamodb:LeadingKeys:
              - CHANGE#*
        - Effect: Allow
          Action:
          - dynamodb:BatchGetItem
          - dynamodb:BatchWriteItem
          - dynamodb:DeleteItem
          - dynamodb:DeleteTable
          - dynamodb:DescribeTable
          - dynamodb:GetItem
          - dynamodb:PutItem
          - dynamodb:Query
          - dynamodb:Scan
          - dynamodb:UpdateItem
          Resource: !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}.at.*.*'
        - Effect: Allow
          Action: sqs:GetQueueAttributes
          Resource:
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-dead-events'
          - !Sub 'arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-events'
        - Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource:
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/variables/*'
        - Effect: Allow
          Action:
          - ssm:DeleteParameter
          - ssm:GetParameter
          - ssm:PutParameter
          Resource:
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections/*'
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables/*'
        - Effect: Allow
          Action: ssm:GetParametersByPath
          Resource:
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections'
          - !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables'
        - Effect: Allow
          Action:
          - ssm:GetParameter
          - ssm:PutParameter
          Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/xcom_key'
        - Effect: Allow
          Action:
          - secretsmanager:ListSecrets
          - sqs:ListQueues
          Resource: '*'

  TasksDefault3214a48dQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub '${AWS::StackName}-tasks-default'
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 10800
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt 'TasksDefault3214a48dDeadLetters.Arn'
        maxReceiveCount: 5
      Tags:
      - Key: stillair:timeout
        Value: '1800'
      - Key: stillair:size
        Value: arm64 1024 0
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  TasksDefault3214a48dDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub '${AWS::StackName}-dead-tasks-default'
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_27
          comment: Unless [security] has a kms_key, SqsManagedSseEnabled encrypts the queue, which the check overlooks.

  TasksDefault3214a48dLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub '/stillair/${AWS::StackName}/tasks-default'
      RetentionInDays: !Ref 'LogRetentionDays'
    Metadata:
      checkov:
        skip:
        - id: CKV_AWS_158
          comment: Unless [security] has a kms_key, CloudWatch encrypts the log with a key that AWS owns.

  TasksDefault3214a48dRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Action: sts:AssumeRole
          Principal:
            Service: lambda.amazonaws.com
      Policies:
      - PolicyName: worker
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Effect: Allow
            Action:
            - dynamodb:BatchGetItem
            - dynamodb:Query
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-dags/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs/index/*'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions/index/*'
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub '${Bucket.Arn}/*'
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt 'Bucket.Arn'
          - Effect: Allow
            Action:
            - dynamodb:ConditionCheckItem
            - dynamodb:DeleteItem
            - dynamodb:UpdateItem
            Resource:
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-runs'
            - !Sub 'arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AWS::StackName}-partitions'
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                - CALLBACK#*
                - CONTAINER#*
                - DATE#*
                - EVALUATION#*
                - EVENT#*
                - FAILURE#*
                - GATE#*
                - LATEST#*
                - LINEAGE#*
                - LOG#*
                - NOTICE#*
                - RUN#*
                - SHARD#*
                - STATE#*
                - TASK#*
                - WAITER#*
                - WATCHER#*
          - Effect: Allow
            Action:
            - s3:AbortMultipartUpload
            - s3:DeleteObject
            - s3:PutObject
            Resource:
            - !Sub '${Bucket.Arn}/runs/*'
            - !Sub '${Bucket.Arn}/evaluations/*'
            - !Sub '${Bucket.Arn}/scratch/*'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'WakeQueue.Arn'
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub '${Bucket.Arn}/events/*'
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource:
            - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/connections/*'
            - !Sub 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:airflow/variables/*'
          - Effect: Allow
            Action:
            - ssm:GetParameter
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/connections/*'
          - Effect: Allow
            Action:
            - ssm:GetParameter
            - ssm:DeleteParameter
            - ssm:PutParameter
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables/*'
          - Effect: Allow
            Action: ssm:GetParametersByPath
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/variables'
          - Effect: Allow
            Action:
            - ssm:GetParameter
            - ssm:PutParameter
            Resource: !Sub 'arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/airflow/xcom_key'
            Condition:
              StringNotEquals:
                ssm:Overwrite: 'true'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: !GetAtt 'EventsQueue.Arn'
          - Effect: Allow
            Action:
            - sqs:ChangeMessageVisibility
            - sqs:DeleteMessage
            - sqs:GetQueueAttributes
            - sqs:ReceiveMessage
            Resource: !GetAtt 'TasksDefault3214a48dQueue.Arn'
          - Effect: Allow
            Action:
            - logs:CreateLogStream
            - logs:PutLogEvents
            Resource: !GetAtt 'TasksDefault3214a48dLogs.Arn'
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource:
            - !GetAtt 'TasksDefault3214a48dQueue.Arn'

  TasksDefault3214a48dWorker:
    Type: AWS::Serverless::Function
    Metadata:
      cfn-lint:
        config:
          ignore_checks:
          - E3717
      checkov:
        skip:
        - id: CKV_AWS_115
          comment: A new account can reserve no concurrency. Task queues and the API have limits.
        - id: CKV_AWS_116
          comment: Each SQS trigger has dead letters, and a tick repairs any other lost call.
        - id: CKV_AWS_117
          comment: No function listens on a network. Give a queue subnets to put task code in your VPC.
        - id: CKV_AWS_173
          comment: Lambda encrypts them with an AWS-managed key, and Stillair puts no secret there.
    Properties:
      CodeUri: functions/worker/
      Runtime: python3.12
      Handler: app.handler
      Layers:
      - !Ref 'Library'
      Role: !GetAtt 'TasksDefault3214a48dRole.Arn'
      MemorySize: 1024
      Timeout: 1800
      LoggingConfig:
        LogGroup: !Ref 'TasksDefault3214a48dLogs'
      Environment:
        Variables:
          STILLAIR_QUEUE: default
          STILLAIR_SECRETS_PREFIX: airflow
          STILLAIR_MONITORING_DIGEST: e9200350d822
          PYTHONPATH: '/opt/python'
      Events:
        Tasks:
          Type: SQS
          Properties:
            Queue: !GetAtt 'TasksDefault3214a48dQueue.Arn'
            BatchSize: 1
            FunctionResponseTypes:
            - ReportBatchItemFailures
            ScalingConfig:
              MaximumConcurrency: 8

  AlarmSchedulerSilent97f51271:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: scheduler silent'
      AlarmDescription: !Sub 'The minute tick has not run for 5 minutes, so schedules start no runs and nothing is repaired. Run: stillair doctor --stack ${AWS::StackName}. With only AWS''s console: enable the EventBridge schedule ${AWS::StackName}-tick of ${Scheduler}, and see Errors on the dashboard ${AWS::StackName}. Remove any reserved concurrency from that function. Work then catches up by itself.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: Ticks
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 60
          Stat: Sum
        ReturnData: true
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      EvaluationPeriods: 5
      DatapointsToAlarm: 5
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 15
        OnlyStartEvaluatingAfterWarmUpPeriodEnds: true
      TreatMissingData: breaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmStatusReportSilent078d1002:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: status report silent'
      AlarmDescription: !Sub 'No status report has finished for 20 minutes, so no alarm tells of dead letters or of a stalled queue. Run: stillair doctor --stack ${AWS::StackName}. With only AWS''s console: enable the EventBridge schedule ${AWS::StackName}-survey of ${Scheduler}, and look for that function''s timeouts in its log. If it times out or runs out of memory, raise the `MemorySize` of `Scheduler` in template.yaml.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: Ticks
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 300
          Stat: Minimum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 5
      DatapointsToAlarm: 4
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 15
        OnlyStartEvaluatingAfterWarmUpPeriodEnds: true
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmSchedulerErrors9110757a:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: scheduler errors'
      AlarmDescription: !Sub 'The scheduler keeps failing at something. Other work goes on. Errors on the dashboard ${AWS::StackName} names the DAG or run, and the cause. Run: stillair doctor --stack ${AWS::StackName}.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: SchedulerErrors
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 300
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 4
      DatapointsToAlarm: 3
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmDeadLetters9d7ca145:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: dead letters'
      AlarmDescription: !Sub 'A message has run out of tries. If it is an event, runs wait until it is sent again. Run: stillair dead-letters list --stack ${AWS::StackName}. That gives each one''s reason. Once it is fixed, run `resend` in place of `list`, or `discard` for one that can never work.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: DeadLetters
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 900
          Stat: Maximum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 1
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmOldMessages2089b36d:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: old messages'
      AlarmDescription: !Sub 'Events, results or alerts have waited 20 minutes for the scheduler or the notifier. Run: stillair doctor --stack ${AWS::StackName}. With only AWS''s console: in Lambda, enable the SQS triggers of ${Scheduler} and ${Notifier}.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: AWS/SQS
            MetricName: ApproximateAgeOfOldestMessage
            Dimensions:
            - Name: QueueName
              Value: !Sub '${AWS::StackName}-events'
          Period: 300
          Stat: Maximum
        ReturnData: false
      - Id: m1
        MetricStat:
          Metric:
            Namespace: AWS/SQS
            MetricName: ApproximateAgeOfOldestMessage
            Dimensions:
            - Name: QueueName
              Value: !Sub '${AWS::StackName}-wake'
          Period: 300
          Stat: Maximum
        ReturnData: false
      - Id: m2
        MetricStat:
          Metric:
            Namespace: AWS/SQS
            MetricName: ApproximateAgeOfOldestMessage
            Dimensions:
            - Name: QueueName
              Value: !Sub '${AWS::StackName}-alerts'
          Period: 300
          Stat: Maximum
        ReturnData: false
      - Id: result
        Label: old messages
        Expression: MAX([FILL(m0, 0), FILL(m1, 0), FILL(m2, 0)])
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1200
      EvaluationPeriods: 4
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmStalledQueuec65c3fe5:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: stalled queue'
      AlarmDescription: !Sub 'A task has waited long, and its queue''s workers start nothing or Fargate gives it no container. The dashboard ${AWS::StackName} names the queue, the task and Fargate''s reason. Run: stillair doctor --stack ${AWS::StackName}. The doctor''s probe says what the workers cannot reach.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: MinutesStalled
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 900
          Stat: Maximum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 30
      EvaluationPeriods: 1
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmSchedulerThrottled1b0aaab5:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: scheduler throttled'
      AlarmDescription: !Sub 'Lambda keeps throttling the scheduler. Work is delayed, and none is lost. Run: stillair doctor --stack ${AWS::StackName}. Raise Lambda''s concurrent executions in Service Quotas, or lower the queues'' concurrency in stillair.toml.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Throttles
            Dimensions:
            - Name: FunctionName
              Value: !Sub '${Scheduler}'
          Period: 300
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmTablesThrottled4a0c7cd8:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: tables throttled'
      AlarmDescription: !Sub 'DynamoDB keeps throttling the stack. Work is delayed, and none is lost. See what is so busy with: stillair workers --stack ${AWS::StackName}. To slow it, run: stillair parallelism 16 --stack ${AWS::StackName}.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: TableThrottles
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 300
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmRunawayInvocations93dc8140:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: runaway invocations'
      AlarmDescription: !Sub 'The scheduler has run far more often than expected in an hour, which costs money. DAGs or producers may be starting one another in a loop. Stop tasks with: stillair hold --stack ${AWS::StackName}. Busiest DAGs on the dashboard ${AWS::StackName} names the DAG: pause it, then run `release`. If the load is meant, raise invocations_an_hour in stillair.toml.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Invocations
            Dimensions:
            - Name: FunctionName
              Value: !Sub '${Scheduler}'
          Period: 3600
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 20000
      EvaluationPeriods: 1
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmAlertsUndelivered4275a5e7:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: alerts undelivered'
      AlarmDescription: !Sub 'An alert about a DAG could not be sent, so someone has not heard of a failure. Read it, and why, with: stillair alerts list --stack ${AWS::StackName}. Fix the channel, and run: stillair alerts test --stack ${AWS::StackName}.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: Stillair
            MetricName: AlertsUndelivered
            Dimensions:
            - Name: Stack
              Value: !Sub '${AWS::StackName}'
          Period: 300
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 2
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmQueueDefaultOldMessages0b909e76:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: queue default old messages'
      AlarmDescription: !Sub 'Tasks have waited long for a worker of the queue default: it has too few, or none. Run: stillair doctor --stack ${AWS::StackName}. With only AWS''s console: in Lambda, enable the SQS trigger of ${TasksDefault3214a48dWorker}. If its workers are all busy, raise the queue''s concurrency in stillair.toml.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: AWS/SQS
            MetricName: ApproximateNumberOfMessagesVisible
            Dimensions:
            - Name: QueueName
              Value: !Sub '${AWS::StackName}-tasks-default'
          Period: 300
          Stat: Maximum
        ReturnData: false
      - Id: m1
        MetricStat:
          Metric:
            Namespace: AWS/SQS
            MetricName: ApproximateAgeOfOldestMessage
            Dimensions:
            - Name: QueueName
              Value: !Sub '${AWS::StackName}-tasks-default'
          Period: 300
          Stat: Maximum
        ReturnData: false
      - Id: result
        Label: queue default old messages
        Expression: IF(m0 > 0, m1, 0)
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1800
      EvaluationPeriods: 4
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  AlarmQueueDefaultThrottledbcf768fe:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub '${AWS::StackName}: queue default throttled'
      AlarmDescription: !Sub 'Lambda keeps throttling the queue default. Work is delayed, and none is lost. Run: stillair doctor --stack ${AWS::StackName}. Raise Lambda''s concurrent executions in Service Quotas, or lower the queues'' concurrency in stillair.toml.'
      Metrics:
      - Id: m0
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Throttles
            Dimensions:
            - Name: FunctionName
              Value: !Sub '${TasksDefault3214a48dWorker}'
          Period: 300
          Stat: Sum
        ReturnData: true
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !Ref 'Topic'

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Ref 'AWS::StackName'
      DashboardBody: !Sub |
        {"start": "-PT12H", "variables": [{"type": "pattern", "pattern": "DAG_PATTERN", "inputType": "input", "id": "dag", "label": "DAG", "defaultValue": ".*", "visible": true}, {"type": "pattern", "pattern": "TASK_PATTERN", "inputType": "input", "id": "task", "label": "Task", "defaultValue": ".*", "visible": true}], "widgets": [
        {"type": "text", "width": 24, "height": 2, "properties": {"markdown": "**${AWS::StackName}.** A red alarm says what to do: open it. For a failure, paste its `LogUrl` into the address bar. Tables with a `seen` column are updated every 5 minutes, so a row last seen before that is over. From a terminal: `stillair doctor --stack ${AWS::StackName}`."}},
        {"type": "alarm", "width": 24, "height": 4, "properties": {"title": "Alarms", "sortBy": "stateUpdatedTimestamp", "alarms": ["${AlarmSchedulerSilent97f51271.Arn}", "${AlarmStatusReportSilent078d1002.Arn}", "${AlarmSchedulerErrors9110757a.Arn}", "${AlarmDeadLetters9d7ca145.Arn}", "${AlarmOldMessages2089b36d.Arn}", "${AlarmStalledQueuec65c3fe5.Arn}", "${AlarmSchedulerThrottled1b0aaab5.Arn}", "${AlarmTablesThrottled4a0c7cd8.Arn}", "${AlarmRunawayInvocations93dc8140.Arn}", "${AlarmAlertsUndelivered4275a5e7.Arn}", "${AlarmQueueDefaultOldMessages0b909e76.Arn}", "${AlarmQueueDefaultThrottledbcf768fe.Arn}"]}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Is the scheduler alive?", "region": "${AWS::Region}", "period": 300, "metrics": [["Stillair", "Ticks", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Ticks (5 is healthy)"}], ["Stillair", "SchedulerErrors", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Errors"}], ["AWS/Lambda", "Errors", "FunctionName", "${Scheduler}", {"stat": "Sum", "label": "Crashes"}], ["AWS/Lambda", "Throttles", "FunctionName", "${Scheduler}", {"stat": "Sum", "label": "Throttles"}], ["Stillair", "TableThrottles", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Throttles by DynamoDB"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "What went wrong?", "region": "${AWS::Region}", "period": 300, "metrics": [["Stillair", "TasksFailed", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Tasks failed"}], ["Stillair", "DeadlinesMissed", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Deadlines missed"}], ["Stillair", "EventsRejected", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Events rejected"}], ["Stillair", "AlertsUndelivered", "Stack", "${AWS::StackName}", {"stat": "Sum", "label": "Alerts undelivered"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Does the scheduler keep up?", "region": "${AWS::Region}", "period": 300, "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-events", {"stat": "Maximum", "label": "Waiting: events"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-wake", {"stat": "Maximum", "label": "Waiting: wake"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-alerts", {"stat": "Maximum", "label": "Waiting: alerts"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-dead-events", {"stat": "Maximum", "label": "Dead: events"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-dead-wake", {"stat": "Maximum", "label": "Dead: wake"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-dead-alerts", {"stat": "Maximum", "label": "Dead: alerts"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "What failed?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"task_failed\" | stats max(@timestamp) as newest, count(*) as failures, latest(map_index) as MapIndex, latest(partition_key) as PartitionKey, latest(try_number) as TryNumber, latest(state) as State, latest(error) as Error, latest(log_url) as LogUrl by dag_id, task_id, run_id | sort newest desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Failed runs", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"run_finished\" and state = \"failed\" | sort @timestamp desc | display @timestamp, dag_id, run_id, partition_key, error | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "What is late?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"late\" | stats max(@timestamp) as seen, latest(partition_key) as PartitionKey, latest(minutes_late) as MinutesLate, latest(reason) as Reason by dag_id, run_id | sort seen desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Which queue is backed up?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"queue_busy\" | stats max(@timestamp) as seen, latest(running) as Running, latest(queued) as Queued, latest(minutes) as Minutes, latest(reason) as Reason, latest(dag_id) as DagId, latest(task_id) as TaskId, latest(map_index) as MapIndex, latest(partition_key) as PartitionKey, latest(run_id) as RunId, latest(try_number) as TryNumber by queue | sort seen desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Which pool is backed up?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"limit_busy\" | stats max(@timestamp) as seen, latest(slots) as Slots, latest(used) as Used, latest(waiting_runs) as WaitingRuns, latest(held_by) as HeldBy, latest(next_in_line) as NextInLine by gate | sort seen desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Which partitions wait?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"partition_waiting\" | stats max(@timestamp) as seen, latest(reason) as Reason by dag_id, partition_key | sort seen desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "What was rejected?", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"event_rejected\" | sort @timestamp desc | display @timestamp, asset, partition_key, dag_id, reason, event_id | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Errors", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter level = \"ERROR\" | sort @timestamp desc | display @timestamp, action, dag_id, run_id, error, message_id | limit 50"}},
        {"type": "log", "width": 8, "height": 6, "properties": {"title": "Busiest DAGs", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"run_started\" | stats count(*) as runs by dag_id | sort runs desc | limit 50"}},
        {"type": "log", "width": 16, "height": 6, "properties": {"title": "Alerts", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/notifier' | filter ispresent(channel) | sort @timestamp desc | display @timestamp, action, channel, dag_id, task_id, run_id, reason | limit 50"}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Queue default: messages", "region": "${AWS::Region}", "period": 300, "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-tasks-default", {"stat": "Maximum", "label": "Waiting"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-dead-tasks-default", {"stat": "Maximum", "label": "Dead"}], ["AWS/Lambda", "Errors", "FunctionName", "${TasksDefault3214a48dWorker}", {"stat": "Sum", "label": "Crashes"}], ["AWS/Lambda", "Throttles", "FunctionName", "${TasksDefault3214a48dWorker}", {"stat": "Sum", "label": "Throttles"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Queue default: oldest message, in seconds", "region": "${AWS::Region}", "period": 300, "metrics": [["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-tasks-default", {"stat": "Maximum", "label": "Age"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Queue default: how busy?", "region": "${AWS::Region}", "period": 300, "metrics": [["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${TasksDefault3214a48dWorker}", {"stat": "Maximum", "label": "Workers at once"}]], "yAxis": {"left": {"min": 0}}}},
        {"type": "log", "width": 12, "height": 6, "properties": {"title": "Most failing DAGs", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"run_finished\" and state = \"failed\" | stats count(*) as failed_runs, min(@timestamp) as oldest, max(@timestamp) as newest by dag_id | sort failed_runs desc | limit 50"}},
        {"type": "log", "width": 12, "height": 6, "properties": {"title": "Most failing tasks", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter action = \"task_failed\" | stats count(*) as failed_tries, sum(strcontains(state, \"failed\")) as with_no_retry_left, min(@timestamp) as oldest, max(@timestamp) as newest by dag_id, task_id | sort failed_tries desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Failures by the hour", "region": "${AWS::Region}", "view": "timeSeries", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | filter dag_id like /^(DAG_PATTERN)$/ and ((action = \"run_finished\" and state = \"failed\") or (action = \"task_failed\" and task_id like /^(TASK_PATTERN)$/)) | stats sum(strcontains(action, \"run_finished\")) as failed_runs, sum(strcontains(action, \"task_failed\")) as failed_tries by bin(1h)"}},
        {"type": "text", "width": 24, "height": 2, "properties": {"markdown": "**Times, in seconds.** Choose a longer period to see a trend, and give a DAG or a task at the top to narrow the graphs. Each of the three widgets below scans all that tasks printed in the period, at $0.005 a GB, so leave automatic refresh off."}},
        {"type": "log", "width": 12, "height": 6, "properties": {"title": "Slowest DAGs", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | SOURCE '/stillair/${AWS::StackName}/tasks-default' | filter action = \"run_finished\" and ispresent(run_seconds) | stats avg(run_seconds) as mean, max(run_seconds) as longest, earliest(run_seconds) as oldest, latest(run_seconds) as newest, count(*) as times by dag_id | sort mean desc | limit 50"}},
        {"type": "log", "width": 12, "height": 6, "properties": {"title": "Slowest tasks", "region": "${AWS::Region}", "view": "table", "query": "SOURCE '/stillair/${AWS::StackName}/tasks-default' | filter action = \"task_finished\" and ispresent(try_seconds) | stats avg(try_seconds) as mean, max(try_seconds) as longest, earliest(try_seconds) as oldest, latest(try_seconds) as newest, count(*) as times by dag_id, task_id | sort mean desc | limit 50"}},
        {"type": "log", "width": 24, "height": 6, "properties": {"title": "Times by the hour", "region": "${AWS::Region}", "view": "timeSeries", "query": "SOURCE '/stillair/${AWS::StackName}/scheduler' | SOURCE '/stillair/${AWS::StackName}/tasks-default' | filter dag_id like /^(DAG_PATTERN)$/ and (action = \"run_finished\" or (action = \"task_finished\" and task_id like /^(TASK_PATTERN)$/)) | stats avg(run_seconds) as mean_run, max(run_seconds) as longest_run, avg(try_seconds) as mean_try, max(try_seconds) as longest_try by bin(1h)"}}
        ]}
  # END resources

Outputs:
  EventsQueueUrl:
    Description: Where producers send asset events
    Value: !Ref EventsQueue
  EventsQueueArn:
    Description: The events queue, for producers' IAM policies
    Value: !GetAtt EventsQueue.Arn
  ApiUrl:
    Description: The REST API, for requests signed with AWS credentials
    Value: !GetAtt HttpApi.ApiEndpoint
  Bucket:
    Description: The bucket of DAG bundles and large values
    Value: !Ref Bucket
  Topic:
    Description: Where alarms and alerts go. Subscribe whoever is on call.
    Value: !Ref Topic
  Dashboard:
    Description: The CloudWatch dashboard
    Value: !Ref Dashboard
  ProducerPolicy:
    Description: For whoever sends asset events
    Value: !Ref ProducerPolicy
  ViewerPolicy:
    Description: For whoever looks at runs and logs in the console or the API, which hide secrets
    Value: !Ref ViewerPolicy
  ReaderPolicy:
    Description: For whoever runs the commands that only read, and may see the secrets in runs and DAGs
    Value: !Ref ReaderPolicy
  PublisherPolicy:
    Description: For whoever publishes DAGs, such as CI
    Value: !Ref PublisherPolicy
  OperatorPolicy:
    Description: For whoever triggers, clears and repairs
    Value: !Ref OperatorPolicy
  BackupPolicy:
    Description: For whoever backs the stack up and restores it
    Value: !Ref BackupPolicy
