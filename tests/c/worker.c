#include "support.h"

static uint64_t total(reapkit_worker *worker, const char *name) {
  uint64_t total;
  OK(reapkit_worker_counter(worker, name, &total));
  return total;
}

static void stop(reapkit_worker *worker) {
  OK(reapkit_worker_close(worker, NULL));
  reapkit_worker_free(worker);
}

static void jobs_come_in_queue_order_and_end_once(void) {
  redis("LPUSH queue:default '" JOB "'");
  redis("LPUSH queue:critical \"\\x00\\xff\"");
  reapkit_worker *worker = new_worker(NULL);
  reapkit_job *first = claim(worker), *second = claim(worker), *none;
  CHECK(first->payload_len == 2 && !memcmp(first->payload, "\0\xff", 2));
  SAME(first->queue.data, "critical");
  SAME(second->queue.data, "default");
  OK(reapkit_worker_claim(worker, 0, &none, NULL));
  CHECK(!none);

  bool ended = false;
  OK(reapkit_job_ack(first, &ended, NULL));
  CHECK(ended && total(worker, "acked") == 1);
  OK(reapkit_job_release(first, &ended, NULL));
  CHECK(!ended);
  OK(reapkit_job_release(second, &ended, NULL));
  CHECK(ended && redis("LLEN queue:default") == 1 && !redis("EXISTS super_fetch:recovered:a"));
  reapkit_job_free(first);
  reapkit_job_free(second);
  stop(worker);
}

static void a_failed_job_is_counted_and_reported(void) {
  redis("LPUSH queue:default '" JOB "'");
  reapkit_worker *worker = new_worker(NULL);
  reapkit_job *job = claim(worker);
  OK(reapkit_job_fail(job, NULL, NULL));
  reapkit_job_free(job);
  reapkit_event *event = NULL;
  do {
    reapkit_event_free(event);
    OK(reapkit_worker_next_event(worker, 0, &event, NULL));
  } while (event && event->message.data);
  CHECK(event && event->kind == REAPKIT_EVENT_RECOVERED && event->count == 1);
  reapkit_event_free(event);
  stop(worker);
}

static void an_ack_that_nobody_waits_for_takes_effect(void) {
  redis("LPUSH queue:default a b");
  reapkit_worker *worker = new_worker(NULL);
  reapkit_job *jobs[] = {claim(worker), claim(worker)};
  reapkit_call *no_wait = new_call(0);
  for (int i = 0; i < 2; i++) {
    CHECK(reapkit_job_ack(jobs[i], NULL, no_wait) >= REAPKIT_OK);
    reapkit_job_free(jobs[i]);
  }
  reapkit_call_free(no_wait);
  stop(worker);
  CHECK(redis("LLEN queue:default") == 0);
}

static void an_abandoned_claim_gives_its_job_back_uncounted(void) {
  reapkit_worker *worker = new_worker(NULL);
  reapkit_call *call = new_call(1);
  reapkit_job *job;
  CHECK(reapkit_worker_claim(worker, UINT64_MAX, &job, call) == REAPKIT_PENDING);
  redis("LPUSH queue:default '" JOB "'");
  EVENTUALLY(redis("LLEN queue:default") == 0);
  reapkit_call_reset(call);
  EVENTUALLY(redis("LLEN queue:default") == 1);
  CHECK(!job && !redis("EXISTS super_fetch:recovered:a"));

  OK(finish(call, reapkit_worker_claim(worker, UINT64_MAX, &job, call)));
  CHECK(job->payload_len == strlen(JOB));
  reapkit_job_free(job);
  reapkit_call_free(call);
  stop(worker);
}

static void a_job_that_is_freed_unended_is_recovered(void) {
  redis("LPUSH queue:default '" JOB "'");
  reapkit_worker *worker = new_worker("{\"confirm_ms\": 10}");
  reapkit_job_free(claim(worker));
  EVENTUALLY(redis("LLEN queue:default") == 1);
  CHECK(redis("EXISTS super_fetch:recovered:a"));
  stop(worker);
}

static void a_job_outlives_its_closed_worker(void) {
  redis("LPUSH app:queue:low '" JOB "'");
  const char *queues[] = {"high", "low"};
  uint64_t weights[] = {3, 1};
  reapkit_options options = patient_options();
  options.prefix = "app:";
  reapkit_worker *worker;
  OK(reapkit_worker_new(url, queues, weights, 2, &options, &worker));
  char *address;
  OK(reapkit_worker_url(worker, &address));
  CHECK(strstr(address, "redis.sock"));
  reapkit_string_free(address);

  reapkit_job *job = claim(worker);
  stop(worker);
  CHECK(reapkit_job_ack(job, NULL, NULL) == REAPKIT_CLOSED);
  CHECK(redis("LLEN app:queue:low") == 1 && !memcmp(job->payload, BYTES(JOB)));
  reapkit_job_free(job);
}

void test_worker(void) {
  RUN(jobs_come_in_queue_order_and_end_once);
  RUN(a_failed_job_is_counted_and_reported);
  RUN(an_ack_that_nobody_waits_for_takes_effect);
  RUN(an_abandoned_claim_gives_its_job_back_uncounted);
  RUN(a_job_that_is_freed_unended_is_recovered);
  RUN(a_job_outlives_its_closed_worker);
}
