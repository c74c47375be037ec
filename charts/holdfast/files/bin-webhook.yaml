# recycle-bin's webhook only learns who asks, so it may delay a deletion a little and block none.
sideEffects: NoneOnDryRun
failurePolicy: Ignore
timeoutSeconds: 2
rules:
  - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
matchConditions:
  - name: is-recorded
    expression: >-
      !(request.resource.resource in ['events', 'leases', 'endpointslices', 'controllerrevisions', 'nodes'])
      && (!(request.resource.resource in ['pods', 'replicasets']) || !has(oldObject.metadata.ownerReferences))
  # What these delete belongs to the deletion of a namespace or an owner.
  - name: is-no-cascade
    expression: >-
      !(request.userInfo.username in ['system:kube-controller-manager',
        'system:serviceaccount:kube-system:namespace-controller',
        'system:serviceaccount:kube-system:generic-garbage-collector'])
