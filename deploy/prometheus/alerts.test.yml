# Run with `promtool test rules alerts.test.yml`. An entry without exp_alerts expects silence.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: three flags in five updates fire, and two do not
    interval: 1m
    input_series:
      - {series: 'coward_client_recent_flags{client="bad"}', values: 1 2 3 2}
      - {series: 'coward_client_recent_flags{client="good"}', values: 0 1 2 2}
    alert_rule_test:
      - {alertname: CowardSiteFlaggedRepeatedly, eval_time: 1m}
      - alertname: CowardSiteFlaggedRepeatedly
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, client: bad}
            exp_annotations:
              summary: "bad was flagged in 3 of its last 5 updates"
              action: Read `coward explain DIR NAME`, and ask the site. Then use `coward trust` if its data are only unusual, or `coward withdraw`.
      - {alertname: CowardSiteFlaggedRepeatedly, eval_time: 3m}

  - name: a majority fires, and neither a tie nor a lone site does
    interval: 1m
    input_series:
      - {series: 'coward_round_updates{outcome="flagged"}', values: 3 1 4}
      - {series: 'coward_round_updates{outcome="accepted"}', values: 3 0 2}
    alert_rule_test:
      - {alertname: CowardMostSitesFlagged, eval_time: 0m}
      - {alertname: CowardMostSitesFlagged, eval_time: 1m}
      - alertname: CowardMostSitesFlagged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "4 sites, most of the last round, were flagged"
              action: Look in `coward events DIR` for a change of recipe or settings. If there is none, treat it as a joint attack and stop the server.

  - name: a watermark that stays weak fires
    interval: 1m
    input_series:
      - {series: 'coward_defence_state{state="weak"}', values: 1 0 1 1 1 0}
      - {series: 'coward_finished', values: 0x5}
    alert_rule_test:
      - {alertname: CowardWatermarkWeak, eval_time: 3m}
      - alertname: CowardWatermarkWeak
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, state: weak}
            exp_annotations:
              summary: "The watermark does not take, so verdicts say little"
              action: Check that the model has trainable layers and that planting_data is unlike the task. Under coward-paper, raise paper.passes.
      - {alertname: CowardWatermarkWeak, eval_time: 5m}

  - name: a round fires five minutes past its allowance, unless the federation has finished
    interval: 1m
    input_series:
      - {series: 'coward_progress_timestamp_seconds', values: 0x20}
      - {series: 'coward_round_allowance_seconds', values: 630x20}
      - {series: 'coward_finished', values: 0x17 1x2}
    alert_rule_test:
      - {alertname: CowardRoundStalled, eval_time: 15m}
      - alertname: CowardRoundStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No round has been committed for 16m 0s"
              action: Run `coward status DIR` to see what the server waits for. If sites need longer to train, raise deadline_seconds.
      - {alertname: CowardRoundStalled, eval_time: 19m}

  - name: a quorum that stays lost fires, unless the federation has finished
    interval: 1m
    input_series:
      - {series: 'coward_clients_connected', values: 2 1 1 1 0}
      - {series: 'coward_quorum', values: 2x4}
      - {series: 'coward_finished', values: 0x3 1}
    alert_rule_test:
      - {alertname: CowardQuorumLost, eval_time: 2m}
      - alertname: CowardQuorumLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Too few sites for a round: 1 connected"
              action: Run `coward status DIR` for the absent sites, and have them run `coward join FILE --check`. Or lower quorum.
      - {alertname: CowardQuorumLost, eval_time: 4m}

  - name: a long absence fires, and a reconnection does not
    interval: 1m
    input_series:
      - {series: 'coward_client_connected{client="gone"}', values: 1 0x12}
      - {series: 'coward_client_connected{client="back"}', values: 1 0x5 1 0x5}
      - {series: 'coward_finished', values: 0x12 1}
    alert_rule_test:
      - {alertname: CowardSiteAbsent, eval_time: 10m}
      - alertname: CowardSiteAbsent
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, client: gone}
            exp_annotations:
              summary: "gone has not been connected for 10 minutes"
              action: Have the site run `coward join FILE --check`. If it has left for good, use `coward revoke`.
      - {alertname: CowardSiteAbsent, eval_time: 13m}

  - name: a certificate fires in its last 14 days, until it is renewed
    interval: 1m
    input_series:
      - {series: 'coward_certificate_expiry_timestamp_seconds', values: 1209690x2 31536000}
    alert_rule_test:
      - {alertname: CowardCertificateExpiring, eval_time: 1m}
      - alertname: CowardCertificateExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The server's certificate expires within 14 days"
              action: Run `coward renew DIR`, or replace the files that tls.certificate and tls.private_key name. Invites keep working.
      - {alertname: CowardCertificateExpiring, eval_time: 3m}

  - name: a server that stays down fires, and a quick restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="coward",instance="fl"}', values: 1 0 1 0 0}
      - {series: 'up{job="other",instance="x"}', values: 0x4}
    alert_rule_test:
      - {alertname: CowardServerDown, eval_time: 1m}
      - alertname: CowardServerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: coward, instance: fl}
            exp_annotations:
              summary: "The server at fl does not answer"
              action: Read its log, and run `coward serve DIR` to resume. Without --stay, a server exits after the last round.

  - name: a withdrawal fires for its site alone
    interval: 1m
    input_series:
      - {series: 'coward_client_withdrawn{client="bad"}', values: 0 1}
      - {series: 'coward_client_withdrawn{client="good"}', values: 0 0}
    alert_rule_test:
      - {alertname: CowardSiteWithdrawn, eval_time: 0m}
      - alertname: CowardSiteWithdrawn
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, client: bad}
            exp_annotations:
              summary: "bad was withdrawn: its updates were taken out of the model"
              action: Read `coward explain DIR NAME` for the reason, and ask the site. It comes back by itself once its updates look ordinary, or at once with `coward trust`.

  - name: healing fires only once the run has ended
    interval: 1m
    input_series:
      - {series: 'coward_healing_rounds', values: 4 3}
      - {series: 'coward_finished', values: 0 1}
    alert_rule_test:
      - {alertname: CowardFinishedUnhealed, eval_time: 0m}
      - alertname: CowardFinishedUnhealed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The run has ended, and the model needs 3 more rounds to heal"
              action: Raise rounds with `coward set`, and let the sites train on.

  - name: a loss that stays doubled fires, and one that falls does not
    interval: 1m
    input_series:
      - {series: 'coward_client_loss{client="worse"}', values: 0.4 1+0x20}
      - {series: 'coward_client_loss{client="better"}', values: 2 1+0x20}
      - {series: 'coward_finished', values: 0+0x21}
      - {series: 'coward_healing_rounds', values: 0+0x21}
    alert_rule_test:
      - {alertname: CowardSiteLossRising, eval_time: 10m}
      - alertname: CowardSiteLossRising
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, client: worse}
            exp_annotations:
              summary: "The held-out loss at worse has doubled"
              action: Ask the site whether its data has changed. If every site shows it, lower training.rate or export the best round.

  - name: a class that stays missed fires
    interval: 1m
    input_series:
      - {series: 'coward_client_lowest_recall{client="blind"}', values: 0+0x45}
      - {series: 'coward_client_lowest_recall{client="fine"}', values: 0.6+0x45}
      - {series: 'coward_round', values: 0+1x45}
      - {series: 'coward_healing_rounds', values: 0+0x45}
    alert_rule_test:
      - {alertname: CowardSiteMissesAClass, eval_time: 20m}
      - alertname: CowardSiteMissesAClass
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: info, client: blind}
            exp_annotations:
              summary: "At blind, the model almost never finds one of the classes"
              action: Read `coward report DIR` for the class. Check its labels at that site, or set training.class_weights.

  - name: a round that keeps being tried again fires
    interval: 1m
    input_series:
      - {series: 'coward_round_retrying', values: 1 0 1 1 1}
    alert_rule_test:
      - {alertname: CowardRoundRetried, eval_time: 1m}
      - alertname: CowardRoundRetried
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A round is being tried again
              action: Run `coward status DIR` for the cause. If training has diverged, lower training.rate.
