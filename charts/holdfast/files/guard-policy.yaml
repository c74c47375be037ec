# Refuses the deletion of what registry-protection has marked, also while that service is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-guard
spec:
  # It sees every deletion in the cluster, so a fault of its own must block none.
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE], scope: "*"}
  matchConditions:
    - name: is-marked
      expression: >-
        oldObject != null && !has(oldObject.metadata.deletionTimestamp)
        && oldObject.metadata.?annotations.orValue({}).exists(name, name.startsWith('guard.holdfast.dev/'))
  variables:
    - name: annotations
      expression: oldObject.metadata.annotations
    # A mark ends in its object's UID, so a copy on another object counts for nothing.
    - name: suffix
      expression: "' [' + oldObject.metadata.uid + ']'"
    - name: marks
      expression: >-
        variables.annotations.filter(name,
          name.startsWith('guard.holdfast.dev/') && variables.annotations[name].endsWith(variables.suffix))
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.marks) == 0
        || ['holdfast.dev/allow-delete', 'holdfast.dev/unprotected'].exists(name,
          variables.annotations[?name].orValue('') == 'true')
        || (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
      messageExpression: >-
        request.kind.kind + ' '
        + (has(oldObject.metadata.namespace) ? oldObject.metadata.namespace + '/' : '') + oldObject.metadata.name
        + ' is guarded by the ProtectionRule ' + variables.marks[0].split('/')[1] + ': '
        + variables.annotations[variables.marks[0]].replace(variables.suffix, '')
        + '. To delete it anyway, annotate it with holdfast.dev/allow-delete=true'
