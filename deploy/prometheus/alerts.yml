groups:
  - name: coward-defence
    rules:
      - alert: CowardSiteFlaggedRepeatedly
        expr: coward_client_recent_flags >= 3 unless coward_client_trusted == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.client }} was flagged in {{ $value }} of its last 5 updates"
          action: Read `coward explain DIR NAME`, and ask the site. Then use `coward trust` if its data are only unusual, or `coward withdraw`.

      - alert: CowardSiteWithdrawn
        expr: coward_client_withdrawn == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.client }} was withdrawn: its updates were taken out of the model"
          action: Read `coward explain DIR NAME` for the reason, and ask the site. It comes back by itself once its updates look ordinary, or at once with `coward trust`.

      - alert: CowardFinishedUnhealed
        expr: coward_healing_rounds > 0 and coward_finished == 1
        labels: {severity: critical}
        annotations:
          summary: "The run has ended, and the model needs {{ $value }} more rounds to heal"
          action: Raise rounds with `coward set`, and let the sites train on.

      - alert: CowardMostSitesFlagged
        expr: coward_round_updates{outcome="flagged"} > ignoring (outcome) clamp_min(coward_round_updates{outcome="accepted"}, 1)
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sites, most of the last round, were flagged"
          action: Look in `coward events DIR` for a change of recipe or settings. If there is none, treat it as a joint attack and stop the server.

      - alert: CowardWatermarkWeak
        expr: coward_defence_state{state="weak"} == 1 and on (job, instance) coward_finished == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The watermark does not take, so verdicts say little
          action: Check that the model has trainable layers and that planting_data is unlike the task. Under coward-paper, raise paper.passes.

  - name: coward-progress
    rules:
      - alert: CowardRoundStalled
        expr: time() - coward_progress_timestamp_seconds > coward_round_allowance_seconds + 300 and coward_finished == 0
        labels: {severity: critical}
        annotations:
          summary: "No round has been committed for {{ $value | humanizeDuration }}"
          action: Run `coward status DIR` to see what the server waits for. If sites need longer to train, raise deadline_seconds.

      - alert: CowardQuorumLost
        expr: coward_clients_connected < coward_quorum and coward_finished == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Too few sites for a round: {{ $value }} connected"
          action: Run `coward status DIR` for the absent sites, and have them run `coward join FILE --check`. Or lower quorum.

      - alert: CowardSiteLossRising
        expr: coward_client_loss > 2 * min_over_time(coward_client_loss[1d]) + 0.1 and on (job, instance) coward_finished == 0 and on (job, instance) coward_healing_rounds == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The held-out loss at {{ $labels.client }} has doubled"
          action: Ask the site whether its data has changed. If every site shows it, lower training.rate or export the best round.

      - alert: CowardSiteMissesAClass
        expr: coward_client_lowest_recall < 0.05 and on (job, instance) coward_round > 10 and on (job, instance) coward_healing_rounds == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "At {{ $labels.client }}, the model almost never finds one of the classes"
          action: Read `coward report DIR` for the class. Check its labels at that site, or set training.class_weights.

      - alert: CowardRoundRetried
        expr: coward_round_retrying == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A round is being tried again
          action: Run `coward status DIR` for the cause. If training has diverged, lower training.rate.

      - alert: CowardSiteAbsent
        expr: coward_client_connected == 0 and on (job, instance) coward_finished == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.client }} has not been connected for 10 minutes"
          action: Have the site run `coward join FILE --check`. If it has left for good, use `coward revoke`.

  - name: coward-server
    rules:
      - alert: CowardCertificateExpiring
        expr: coward_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The server's certificate expires within 14 days
          action: Run `coward renew DIR`, or replace the files that tls.certificate and tls.private_key name. Invites keep working.

      - alert: CowardServerDown
        expr: up{job="coward"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The server at {{ $labels.instance }} does not answer"
          action: Read its log, and run `coward serve DIR` to resume. Without --stay, a server exits after the last round.
