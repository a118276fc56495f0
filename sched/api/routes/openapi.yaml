openapi: 3.1.0
info:
  title: muster
  version: filled in by the build
  description: >-
    Jobs, rounds and seats of a muster server. Success means stored, and every request is safe to
    repeat. Times are seconds, and null means unknown. Responses may gain keys.
  license: {name: MIT, identifier: MIT}
security: [{token: []}, {}]

paths:
  /v1/jobs:
    get:
      operationId: listJobs
      summary: List the jobs, in the order of their ids
      parameters:
        - &from {name: from, in: query, description: An earlier page's next, schema: &count {type: integer, minimum: 0}}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: state, in: query, schema: &job_state {type: string, enum: [idle, active, finished]}}
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/JobPage"}}}}
        default: &error {$ref: "#/components/responses/Error"}
    post:
      operationId: submitJob
      summary: Register a job. 200 means that the same job was there already
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JobSpec"}}}}
      responses: {"201": &job {$ref: "#/components/responses/Job"}, "200": *job, default: *error}
  /v1/jobs/{job}:
    parameters: [&job_name {name: job, in: path, required: true, schema: &name {type: string, pattern: "^[A-Za-z0-9._-]{1,63}$"}}]
    get: {operationId: getJob, summary: Show a job, responses: {"200": *job, default: *error}}
    patch:
      operationId: updateJob
      summary: Change some of a job's keys, all or none. 409 for name, tenant, series and gang_size, and for a finished job
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JobChanges"}}}}
      responses: {"200": *job, default: *error}
    delete:
      operationId: finishJob
      summary: Finish a job and end its open round
      parameters: [{name: purge, in: query, description: Also delete it and free its name, schema: {type: boolean, default: false}}]
      responses: {"200": *job, default: *error}
  /v1/jobs/{job}/explain:
    parameters: [*job_name]
    get:
      operationId: explainJob
      summary: Say why a job waits
      responses:
        "200": {description: The reasons, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: *error
  /v1/jobs/{job}/key:
    parameters: [*job_name]
    get:
      operationId: getJobKey
      summary: Give the key that checks devices' proofs
      responses:
        "200": &job_key {description: The key, content: {application/json: {schema: {$ref: "#/components/schemas/JobKey"}}}}
        default: *error
    put:
      operationId: replaceJobKey
      summary: Sign proofs with this key from now on
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [key], additionalProperties: false, properties: {key: {type: string, pattern: "^[0-9a-fA-F]{64}$"}}}}}
      responses: {"200": *job_key, default: *error}
  /v1/jobs/{job}/rounds:
    parameters: [*job_name]
    get:
      operationId: listRounds
      summary: List the rounds that are kept, oldest first
      parameters: [*from, &optional_limit {name: limit, in: query, description: All if it is left out, schema: {type: integer, minimum: 1, maximum: 10000}}]
      responses:
        "200": {description: The rounds, content: {application/json: {schema: {$ref: "#/components/schemas/RoundList"}}}}
        default: *error
  /v1/jobs/{job}/rounds/{round}:
    parameters: [*job_name, &round_number {name: round, in: path, required: true, schema: &positive {type: integer, minimum: 1}}]
    get:
      operationId: getRound
      summary: Show a round, or wait for it. A timeout is still 200
      parameters:
        - {name: wait, in: query, schema: {type: string, enum: [filled, closed]}}
        - &timeout {name: timeout, in: query, description: "Such as 90, 200ms or 10m; at most 24h", schema: {type: string, default: 60s}}
      responses: {"200": &round {$ref: "#/components/responses/Round"}, default: *error}
    put:
      operationId: openRound
      summary: Open the job's next round. 200 means that it was opened before
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                demand: *positive
                endpoint: {type: string, maxLength: 255, description: "For this round, in place of the job's"}
                payload: {type: string, maxLength: 512, description: "For this round, in place of the job's"}
                payloads: {type: array, minItems: 1, maxItems: 1000000, items: {type: string, maxLength: 512}, description: "One for each seat, which sets the demand"}
      responses: {"201": *round, "200": *round, default: *error}
    patch:
      operationId: changeRound
      summary: Resize or seal an open round
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, minProperties: 1, properties: {demand: *positive, sealed: {const: true}}}
      responses: {"200": *round, default: *error}
    delete: {operationId: endRound, summary: End a round and its leases, responses: {"200": *round, default: *error}}
  /v1/jobs/{job}/rounds/{round}/changes:
    parameters: [*job_name, *round_number]
    get:
      operationId: followRound
      summary: Wait until seats have changed or the round has closed, and list those seats
      parameters: [{name: after, in: query, description: An earlier response's cursor, schema: &text {type: string}}, *limit, *timeout]
      responses:
        "200": {description: The seats as they are now, content: {application/json: {schema: {$ref: "#/components/schemas/Changes"}}}}
        default: *error
  /v1/jobs/{job}/rounds/{round}/seats:
    parameters: [*job_name, *round_number]
    get:
      operationId: listSeats
      summary: List a round's seats
      parameters: [*from, *limit]
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/SeatPage"}}}}
        default: *error
  /v1/jobs/{job}/rounds/{round}/seats/{seat}:
    parameters: [*job_name, *round_number, {name: seat, in: path, required: true, schema: *count}]
    get: {operationId: getSeat, summary: Show a seat, responses: {"200": &seat {$ref: "#/components/responses/Seat"}, default: *error}}
    put:
      operationId: confirmSeat
      summary: Confirm a seat, or fail it so that it is filled again
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {failed: &flag {type: boolean}, attempt: *positive}}
      responses: {"200": *seat, default: *error}
  /v1/jobs/{job}/participants:
    parameters: [*job_name]
    get:
      operationId: listJobParticipants
      summary: List the devices that have served the job's series, in the order that they came
      parameters: [*from, *limit]
      responses: &participants
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/ParticipantPage"}}}}
        default: *error
  /v1/series/{series}:
    parameters: [&series_name {name: series, in: path, required: true, schema: *name}]
    get:
      operationId: getSeries
      summary: Show a series
      parameters: [&tenant {name: tenant, in: query, description: "By default the token's, or `default`", schema: *name}]
      responses:
        "200": {description: The series, content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}}}
        default: *error
    delete:
      operationId: deleteSeries
      summary: Forget a series that no unfinished job belongs to or excludes. A repeat gets 404
      parameters: [*tenant]
      responses:
        "200": {description: It is gone, content: {application/json: {schema: {$ref: "#/components/schemas/DeletedSeries"}}}}
        default: *error
  /v1/series/{series}/participants:
    parameters: [*series_name]
    get:
      operationId: listSeriesParticipants
      summary: List the devices that have served a series, in the order that they came
      parameters: [*tenant, *from, *limit]
      responses: *participants
  /v1/revocations:
    get:
      operationId: listRevocations
      summary: List the revoked devices
      parameters: [*from, *limit]
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/RevocationPage"}}}}
        default: *error
  /v1/revocations/{device}:
    parameters: [{name: device, in: path, required: true, schema: &device {type: string, format: uuid}}]
    get:
      operationId: getRevocation
      summary: Say whether a device is revoked
      responses: {"200": &revocation {$ref: "#/components/responses/Revocation"}, default: *error}
    put: {operationId: revokeDevice, summary: Shut a device out, responses: {"200": *revocation, default: *error}}
    delete: {operationId: reinstateDevice, summary: Let a device in again, responses: {"200": *revocation, default: *error}}
  /v1/devices/{device}:
    parameters: [{name: device, in: path, required: true, schema: *device}]
    get:
      operationId: getDevice
      summary: Show what is known of a device, and why each open job is or is not offered to it
      parameters:
        - {name: attributes, in: query, description: A JSON object to judge it by. By default its last known, schema: {type: string}}
        - {name: runtimes, in: query, description: With commas between them, schema: {type: string}}
        - *from
        - *limit
      responses:
        "200": {description: The device and a page of the open jobs, content: {application/json: {schema: {$ref: "#/components/schemas/Device"}}}}
        default: *error
  /v1/offenders:
    get:
      operationId: listOffenders
      summary: List the devices that misbehave most. The kinds take turns, worst first, and the revoked come last
      parameters: [{name: kind, in: query, schema: &offence {type: string, enum: [looping, failing, silent, ignoring, lying]}}, *limit]
      responses:
        "200": {description: The worst, content: {application/json: {schema: {$ref: "#/components/schemas/Offenders"}}}}
        default: *error
  /v1/audit:
    get:
      operationId: listAudit
      summary: List who changed what. A tenant's token gets its own part, and a read token every tenant's
      parameters:
        - {name: job, in: query, schema: {type: string}}
        - {name: series, in: query, schema: {type: string}}
        - {name: device, in: query, schema: *device}
        - {name: node, in: query, schema: {type: string}}
        - {name: tenant, in: query, schema: {type: string}}
        - {name: token, in: query, schema: {type: string}, description: A token's name}
        - {name: action, in: query, schema: {type: string}, description: "Such as job.finish, or job for all that begin so"}
        - {name: since, in: query, schema: {type: string}, description: &moment "A date or a time in ISO 8601, or how long ago, such as 2h"}
        - {name: before, in: query, schema: {type: string}, description: *moment}
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest], default: newest}}
        - {name: from, in: query, schema: {type: integer, format: int64, minimum: 0}, description: The id of the first entry to consider}
        - *limit
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}}}
        default: *error
  /v1/plan:
    get:
      operationId: getPlan
      summary: Show the open rounds and job groups. Pages run through the jobs, and then through each group's
      parameters: [*from, *optional_limit]
      responses: {"200": &plan {$ref: "#/components/responses/Plan"}, default: *error}
    put:
      operationId: putPlan
      summary: Set the external policy's scores and groups
      parameters: [*optional_limit]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Instructions"}}}}
      responses: {"200": *plan, default: *error}
  /v1/supply:
    get:
      operationId: getSupply
      summary: Estimate the supply of devices that meet a condition
      parameters: [{name: condition, in: query, schema: {type: string, default: "*"}}]
      responses:
        "200": {description: The estimate, content: {application/json: {schema: {$ref: "#/components/schemas/Supply"}}}}
        default: *error
  /v1/trace:
    get:
      operationId: getTrace
      summary: List the sampled devices that are here now
      parameters: [*from]
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/TracePage"}}}}
        default: *error
  /v1/stats:
    get:
      operationId: getStats
      summary: Give the counters
      parameters: [{name: period, in: query, description: How far back longest_step looks, schema: {type: string, default: 60s}}]
      responses:
        "200": {description: Counts since the start, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: *error
  /v1/cluster:
    get:
      operationId: getCluster
      summary: Show the cluster as this node sees it
      responses:
        "200":
          description: The leader and the nodes
          content:
            application/json:
              schema:
                type: object
                required: [name, node, leader, term, plan_age, trouble, version, version_reason, nodes]
                properties:
                  name: {type: string}
                  node: {type: string}
                  leader: {type: [string, "null"]}
                  term: {type: [integer, "null"]}
                  plan_age: {type: [number, "null"]}
                  trouble: {type: [string, "null"]}
                  drained: {type: boolean, description: This node}
                  version: {type: [integer, "null"], description: Of the link and of the state in etcd}
                  version_reason: {type: [string, "null"]}
                  secret: &secret_name {type: string, description: A digest that tells the cluster's secrets apart}
                  nodes:
                    type: array
                    items:
                      type: object
                      required: [name, state, plan_age, same_settings, checkins, waiting, link_bytes]
                      properties:
                        name: {type: string}
                        state: {enum: [serving, catching_up, silent, down]}
                        cut_off: {type: boolean, description: "It has served, and now cannot, as with its port down"}
                        drained: {type: boolean}
                        plan_age: {type: number}
                        standby_lag: {type: [number, "null"], description: "Seconds since it last had the whole log in etcd. Null before the first time, and in version 1"}
                        same_settings: {type: boolean}
                        checkins: {type: integer}
                        waiting: {type: integer}
                        link_bytes: {type: integer}
                        version: {type: integer, description: The newest that it and the leader both speak}
        default: *error
  /v1/cluster/secret:
    post:
      operationId: rotateSecret
      summary: Replace the secret that lets a node join
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {type: object, required: all, properties: {secret: *secret_name}}}}}
        default: *error
  /v1/drain:
    get:
      operationId: getDrain
      summary: Say whether the server or node that is reached is drained, and what still relies on it
      responses: {"200": &drain {$ref: "#/components/responses/Drain"}, default: *error}
    put: {operationId: drain, summary: Make no new offers here and fail /healthz, responses: {"200": *drain, default: *error}}
    delete: {operationId: undrain, summary: Make offers here again, responses: {"200": *drain, default: *error}}
  /v1/reload:
    post:
      operationId: reload
      summary: Read the configuration again
      responses:
        "200": {description: It is live, content: {application/json: {schema: {type: object, properties: {reloaded: {const: true}}}}}}
        default: *error
  /v1/backup:
    get:
      operationId: getBackup
      summary: Give a copy of the store
      responses: {"200": {description: An SQLite file, content: {application/vnd.sqlite3: {}}}, default: *error}
  /v1/openapi.json:
    get:
      operationId: getDescription
      summary: Give this description
      responses: {"200": {description: OpenAPI 3.1, content: {application/json: {schema: {type: object}}}}, default: *error}
  /metrics:
    get:
      operationId: getMetrics
      summary: Give the counters to Prometheus
      responses: {"200": {description: Prometheus's text format, content: {text/plain: {}}}, default: *error}
  /healthz:
    get:
      operationId: getHealth
      summary: Tell whether the port is up, and decisions are stored and answered. 503 if not, or while drained
      security: []
      responses:
        "200": {description: They are, content: {application/json: {schema: {type: object, properties: {status: {const: ok}}}}}}
        default: *error

# In a response, every property is always there, so embed.py makes `required: all` into their list.
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed where the server has auth.api_tokens}
  responses:
    Error: {description: A 4xx status has changed nothing, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Job: {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
    Round: {description: The round, content: {application/json: {schema: &round_schema {$ref: "#/components/schemas/Round"}}}}
    Seat: {description: The seat, content: {application/json: {schema: &seat_schema {$ref: "#/components/schemas/Seat"}}}}
    Plan: {description: The plan, content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}}
    Revocation: {description: The device, content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}}
    Drain:
      description: The drain
      content:
        application/json:
          schema:
            type: object
            required: [drained, ago, offers_lapse, holders, done]
            properties:
              drained: {type: boolean}
              ago: {type: [number, "null"]}
              offers_lapse: {type: [number, "null"], description: Seconds for which an earlier offer can still be accepted}
              holders: {type: [integer, "null"], description: That are still served here}
              done: {type: boolean, description: No offer is out and no holder is left}
  schemas:
    Error: {type: object, required: all, properties: {error: {type: string, description: "The cause, and the fix"}}}
    JobSpec:
      type: object
      required: [name, demand]
      additionalProperties: false
      properties: &spec
        name: *name
        demand: {type: integer, minimum: 1, maximum: 10000000, description: Results wanted per round}
        total_round: &optional_count {type: [integer, "null"], minimum: 1}
        over_selection: {type: number, minimum: 1, default: 1}
        quorum: {type: number, exclusiveMinimum: 0, maximum: 1, default: 1}
        public_constraint: &condition {type: [string, object], description: "A condition, or by attribute a minimum, a text or a list of texts"}
        private_constraint: *condition
        endpoint: {type: string, maxLength: 255}
        payload: {type: string, maxLength: 512}
        sched_timeout: &time {type: [number, string, "null"], description: "Seconds, or such as 200ms or 10m"}
        exec_timeout: *time
        deadline: *time
        heartbeat_timeout: *time
        auto: {type: boolean, default: false, description: Open each round as the last one closes}
        priority: {type: integer, default: 0}
        tenant: *name
        weight: {type: number, exclusiveMinimum: 0, default: 1}
        resources: {type: [object, "null"], additionalProperties: &number {type: number}}
        gang_size: {type: integer, minimum: 1, maximum: 65535, default: 1}
        concurrency: *optional_count
        runtime: &optional_text {type: [string, "null"]}
        reuse: {type: boolean, default: false}
        max_attempts: *optional_count
        confirm: {type: string, enum: [device, owner], default: device}
        cooldown: *time
        series: {type: [string, "null"], description: "By default, the job's name"}
        percent:
          oneOf:
            - &share {type: number, minimum: 0, maximum: 100}
            - {type: array, items: *share, minItems: 2, maxItems: 2}
          default: 100
        max_participation: *optional_count
        min_separation: *optional_count
        exclude: {type: array, items: {type: string}, maxItems: 16}
        max_failures: *optional_count
        skip_failed: {type: boolean, default: false}
        preemptible: {type: boolean, default: false, description: A job that ranks ahead and finds no free device may take its seats}
        paused: {type: boolean, default: false}
    JobChanges: {type: object, description: "A key that is null takes its default", additionalProperties: false, minProperties: 1, properties: *spec}
    Job:
      type: object
      required: all
      properties:
        <<: *spec
        public_constraint: *text
        private_constraint: *text
        sched_timeout: &optional_number {type: [number, "null"]}
        exec_timeout: *number
        deadline: *optional_number
        heartbeat_timeout: *optional_number
        cooldown: *optional_number
        id: *positive
        state: *job_state
        failures: {type: [integer, "null"], description: "Counted toward max_failures, if it has that key"}
        warning: *optional_text
        score: *optional_number
        scores: &scores {type: object, additionalProperties: *optional_number, description: By policy}
        rounds_done: *count
        allocated_total: *count
        registered: *number
        age: *number
        waited: *number
        completion_time: *optional_number
        task_time: *optional_number
        estimate:
          type: object
          required: all
          properties:
            total_rounds: *optional_number
            total_demand: *optional_number
            remaining_demand: *optional_number
            remaining_time: *optional_number
        round: {oneOf: [*round_schema, {type: "null"}]}
    JobPage:
      type: object
      required: all
      properties: {jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}, next: &next {type: [integer, "null"]}}
    JobKey: {type: object, required: all, properties: {key: {type: string, pattern: "^[0-9a-f]+$"}}}
    Explanation:
      type: object
      required: all
      properties:
        job: *positive
        name: *name
        waiting: *flag
        reasons: {type: array, items: {type: object, required: all, properties: {cause: *text, text: *text}}}
        ahead: &names {type: array, items: *text}
        supply: {type: object, required: all, properties: &supply {share: *number, rate: *number, devices: *number}}
        expected_wait: *optional_number
    Round:
      type: object
      required: all
      properties:
        job: *positive
        number: *positive
        state: {type: string, enum: [open, done, failed, ended]}
        failure: {enum: [sched_timeout, deadline, max_attempts, null]}
        sealed: *flag
        filled: *flag
        demand: *count
        seats: *count
        allocated: *count
        free: *count
        binding: *count
        held: *count
        running: *count
        reported: *count
        confirmed: *count
        failed: {type: integer, minimum: 0, description: Seats that skip_failed has set aside}
        endpoint: {type: [string, "null"], description: "The round's own"}
        payload: {type: [string, "null"], description: "The round's own"}
        has_payloads: *flag
        opened: *number
        age: *number
        waited: *number
    RoundList: {type: object, required: all, properties: {rounds: {type: array, items: *round_schema}, next: *next}}
    Seat:
      type: object
      required: all
      properties:
        seat: *count
        attempt: *count
        device: {type: [string, "null"], format: uuid}
        state: {type: string, enum: [free, binding, held, running, reported, failed]}
        gang: *count
        rank: *count
        confirmed: *flag
        took: *optional_number
        payload: {type: [string, "null"], description: "The seat's own, in a round with payloads"}
        reason: {enum: [round_closed, expired, silent, left, failed, revoked, gang_released, preempted, null], description: Why its latest attempt was lost}
        result: {type: [string, "null"], description: "What its latest attempt reported, with U+FFFD for bytes that are not text"}
        result_base64: {type: [string, "null"], description: "The exact result, if it is not text"}
    SeatPage: {type: object, required: all, properties: {seats: &seats {type: array, items: *seat_schema}, next: *next}}
    Changes: {type: object, required: all, properties: {seats: *seats, cursor: *text, more: *flag, round: *round_schema}}
    Revocation: {type: object, required: all, properties: {device: *device, revoked: *flag}}
    RevocationPage:
      type: object
      required: all
      properties: {revocations: {type: array, items: {$ref: "#/components/schemas/Revocation"}}, next: *next}
    AuditPage:
      type: object
      required: all
      properties:
        entries:
          type: array
          items:
            type: object
            required: all
            properties:
              {id: *count, time: {type: string, format: date-time}, token: *optional_text, role: *optional_text, action: *text,
               tenant: *optional_text, job: *optional_text, job_id: *optional_count, round: *optional_count, seat: {type: [integer, "null"]},
               series: *optional_text, device: *optional_text, node: *optional_text, omitted: *count,
               changes: {type: object, additionalProperties: {type: object, required: all, properties: {from: {}, to: {}}}}}
        next: *next
    Offenders:
      type: object
      required: all
      properties:
        offenders: &offenders
          type: array
          items:
            type: object
            required: all
            properties:
              {device: *device, address: *text, kind: *offence, revoked: *flag, count: *count, lasted: *count, ago: *count,
               out_of: *optional_count, job: *optional_text, rate: *optional_number, told: *optional_number,
               claim: *optional_text, value: *optional_number}
        total: *count
    Device:
      type: object
      required: all
      properties:
        device: *device
        summary: *text
        revoked: *flag
        rest_time: *optional_number
        drained_nodes: *count
        attributes:
          type: object
          required: all
          properties:
            source: {enum: [given, lease, sample, waiting_room, null]}
            ago: *optional_number
            values: {type: object, additionalProperties: {type: [number, string]}}
            tags: {type: array, items: *text}
        leases:
          type: array
          items:
            type: object
            required: all
            properties:
              {job: *count, name: *text, round: *count, seat: {type: [integer, "null"]}, state: {enum: [binding, held, running, reported, ended]},
               reason: *optional_text, ago: *optional_number, rest_time: *optional_number}
        offences: *offenders
        series:
          type: array
          items:
            type: object
            required: all
            properties: {name: *text, tenant: *text, count: *count, last_job: *count, last_round: *count, last_served: *count, ago: *count}
        jobs:
          type: array
          items:
            type: object
            required: all
            properties: {job: *count, name: *text, tenant: *text, round: *count, offered: *flag, cause: *text, text: *text}
        next: *optional_count
    Series:
      type: object
      required: all
      properties: {name: *name, tenant: *name, rounds: *count, participants: *count, memory: *count, in_use: *flag, full: *flag}
    DeletedSeries: {type: object, required: all, properties: {name: *name, deleted: *flag}}
    ParticipantPage:
      type: object
      required: all
      properties:
        participants:
          type: array
          items:
            type: object
            required: all
            properties: {device: *device, count: *positive, last_job: *positive, last_round: *positive, last_served: *count, ago: *count}
        next: *next
    Plan:
      type: object
      required: all
      properties:
        mode: &mode {type: string, enum: [online, offline]}
        attributes: *names
        attribute_types: &types {type: object, additionalProperties: {type: string, enum: [number, version, text, tags]}}
        policies: *names
        version: *count
        error: *optional_text
        jobs:
          type: array
          items:
            type: object
            required: all
            properties:
              {job: *positive, name: *name, round: *positive, score: *optional_number, scores: *scores,
               condition: *text, free: *count, budget: *count}
        groups:
          type: array
          items: {type: object, required: all, properties: {index: *count, condition: *text, jobs: {type: array, items: *positive}, names: *names}}
        next: *next
    Instructions:
      type: object
      additionalProperties: false
      properties:
        scores: {type: object, additionalProperties: *number, description: By the job's name}
        groups: {type: array, items: {type: object, properties: {condition: *text, jobs: *names}}}
    Supply: {type: object, required: all, properties: {<<: *supply, condition: *text, sample: *count}}
    TracePage:
      type: object
      required: all
      properties:
        now: *number
        settings: {type: object}
        attribute_types: *types
        silence: *number
        copies: *number
        next: *next
        devices:
          type: array
          items:
            type: object
            required: [key, arrived, seen, working, speed, values]
            properties:
              {key: *count, arrived: *number, seen: *number, working: *flag, speed: *optional_number,
               values: {type: array, items: *optional_number}, typed: {type: object, additionalProperties: *text}, tags: *names}
    Stats:
      type: object
      required: all
      additionalProperties: {type: number, description: Further counters}
      properties:
        mode: *mode
        attributes: *names
        attribute_types: *types
        version: *text
        uptime: *number
        drained: *flag
        checkins: *count
        waiting: *count
        live_devices: *count
        leases: *count
        jobs: &counts {type: object, additionalProperties: *count}
        offenders: *counts
        rounds: *counts
        seats: *counts
        key_requests: {type: object, additionalProperties: *count, description: By the number of each fleet key in force}
        tenants:
          type: object
          description: By name, with the rest summed as "(other)". A tenant's token gets only its own
          additionalProperties:
            type: object
            required: all
            properties:
              jobs: *count
              leases: *count
              free_seats: *count
              max_jobs: {type: [integer, "null"]}
              max_leases: {type: [integer, "null"]}
              max_priority: {type: [integer, "null"]}
              refusals: {type: [integer, "null"]}
              seats: {type: [object, "null"], additionalProperties: *count}
        replies: *counts
        dropped: *counts
        port:
          type: object
          required: all
          properties:
            state: {enum: [up, no_peer, link_down, resetting, removed]}
            cause: {type: [string, "null"], description: Why the port is down}
            speed_mbps: {type: [integer, "null"]}
        port_dropped: *counts
        port_events: *counts
        workers: {type: array, items: *counts}
