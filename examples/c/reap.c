// Brings back the jobs of dead workers, then closes an idle socket while a busy one stays.
//
//   cc reap.c $(pkg-config --cflags --libs reapkit) -o reap
//   ./reap redis://localhost:6379 gitlab 30000

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <reapkit.h>

static void check(reapkit_code code) {
  if (code != REAPKIT_OK) {
    fprintf(stderr, "%s: %s\n", reapkit_code_name(code), reapkit_last_error());
    exit(1);
  }
}

static const char *or_none(reapkit_text text) { return text.data ? text.data : "(none)"; }

static void print_event(const reapkit_event *event) {
  if (event->kind == REAPKIT_EVENT_RECOVERED || event->kind == REAPKIT_EVENT_DEATH) {
    printf("%s %s %s, queue %s, count %" PRIu64 "\n",
           event->kind == REAPKIT_EVENT_DEATH ? "dead" : "recovered", or_none(event->job_class),
           or_none(event->jid), event->queue.data, event->count);
  } else if (event->kind == REAPKIT_EVENT_WARNING) {
    fprintf(stderr, "warning: %s\n", event->message.data);
  }
}

static void recover_jobs(const char *url, const char *layouts, uint64_t grace_ms) {
  reapkit_options options;
  check(reapkit_options_init(&options, sizeof options));
  options.layouts = layouts;
  options.grace_ms = grace_ms;
  options.on_recovered = true;
  options.on_death = true;

  reapkit_reclaimer *reclaimer;
  reapkit_report *report;
  check(reapkit_reclaimer_new(url, &options, &reclaimer));
  check(reapkit_reclaimer_sweep(reclaimer, false, &report, NULL));

  for (;;) {
    reapkit_event *event;
    check(reapkit_reclaimer_next_event(reclaimer, 0, &event, NULL));
    if (!event) break;
    print_event(event);
    check(reapkit_event_confirm(event, NULL));
    reapkit_event_free(event);
  }

  printf("requeued %" PRIu64 ", killed %" PRIu64 ", waiting %" PRIu64 ", errors %zu\n",
         report->requeued, report->killed, report->waiting, report->errors_len);
  for (size_t i = 0; i < report->errors_len; i++) {
    fprintf(stderr, "left %s: %s\n", report->errors[i].key.data, report->errors[i].message.data);
  }
  reapkit_report_free(report);
  check(reapkit_reclaimer_close(reclaimer, NULL));
  reapkit_reclaimer_free(reclaimer);
}

static void print_socket(const char *name, int peer) {
  char byte;
  printf("the %s socket is %s\n", name, recv(peer, &byte, 1, MSG_DONTWAIT) == 0 ? "closed" : "open");
}

static void close_idle_socket(void) {
  int quiet[2], busy[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, quiet) || socketpair(AF_UNIX, SOCK_STREAM, 0, busy)) {
    perror("socketpair");
    exit(1);
  }

  reapkit_options options;
  check(reapkit_options_init(&options, sizeof options));
  options.tick_ms = 20;
  reapkit_idle *idle;
  check(reapkit_idle_new(&options, &idle));

  // Both may be idle for 500 ms, but only one is used again.
  check(reapkit_idle_touch(idle, "idle", 4, (uint64_t)quiet[0], 500));
  for (int round = 0; round < 15; round++) {
    check(reapkit_idle_touch(idle, "busy", 4, (uint64_t)busy[0], 500));
    reapkit_duty *duty;
    check(reapkit_idle_next_duty(idle, 50, &duty, NULL));
    if (duty && duty->kind == REAPKIT_DUTY_CLOSE) close((int)duty->row.connection);
    reapkit_duty_free(duty);
  }
  reapkit_idle_free(idle);

  print_socket("idle", quiet[1]);
  print_socket("busy", busy[1]);
}

static bool read_number(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return end != text && *end == '\0' && errno == 0;
}

int main(int argc, char **argv) {
  uint64_t grace_ms;
  if (argc != 4 || !read_number(argv[3], &grace_ms)) {
    fprintf(stderr, "usage: reap URL LAYOUT GRACE_MS\n");
    return 2;
  }
  recover_jobs(argv[1], argv[2], grace_ms);
  close_idle_socket();
  return 0;
}
