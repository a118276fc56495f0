listen: 0.0.0.0:7420
auth: {fleet_key: none, api_tokens: none}
dataplane: {driver: socket, interface: absent0}
