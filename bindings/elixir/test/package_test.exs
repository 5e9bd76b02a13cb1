defmodule Reapkit.PackageTest do
  # Installs what is committed, outside the checkout.
  use Reapkit.Case

  @moduletag :package
  @moduletag timeout: 900_000

  setup_all :start_redis

  @user ~S'''
  defmodule User do
    def main do
      {:ok, reclaimer} = Reapkit.Reclaimer.start_link(url: File.read!("url"))
      {:ok, outcome} = Reapkit.Reclaimer.reclaim(reclaimer, "held", "queue:default", "job")

      {:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)
      {:ok, _} = Reapkit.IdleReaper.start_link(name: Idle, supervisor: pool, tick_ms: 10)
      {:ok, pid} = DynamicSupervisor.start_child(pool, {Agent, fn -> nil end})
      monitor = Process.monitor(pid)
      Reapkit.IdleReaper.touch(Idle, :key, pid, 1)
      receive do: ({:DOWN, ^monitor, _, _, reason} -> IO.puts("#{outcome.verdict}, #{reason}"))
    end
  end
  '''

  test "it installs from git with subdir:, and works in Mix and in a release on its own", c do
    dir = Path.join(System.tmp_dir!(), "reapkit-user-#{System.pid()}")
    on_exit(fn -> File.rm_rf!(dir) end)
    File.mkdir_p!(Path.join(dir, "lib"))
    File.write!(Path.join(dir, "lib/user.ex"), @user)
    File.write!(Path.join(dir, "url"), c.url)

    File.write!(Path.join(dir, "mix.exs"), """
    defmodule User.MixProject do
      use Mix.Project
      @reapkit {:reapkit, git: #{inspect("file://" <> root(""))}, subdir: "bindings/elixir"}
      def project, do: [app: :user, version: "1.0.0", deps: [@reapkit]]
    end
    """)

    run = fn [program | arguments] ->
      # The install tests of all bindings share one folder, so that the crates compile once.
      target = Path.join(System.get_env("CARGO_TARGET_DIR", root("target")), "packages")
      env = [{"CARGO_TARGET_DIR", target}, {"MIX_ENV", nil}, {"MIX_BUILD_ROOT", nil}]
      {output, status} = System.cmd(program, arguments, cd: dir, env: env, stderr_to_stdout: true)
      assert status == 0, output
      output
    end

    run.(~w(mix deps.get))
    Redis.command(c.port, ~w(LPUSH held job job))
    assert run.(~w(mix run -e User.main)) =~ "requeued, shutdown"

    run.(~w(mix release --path moved))
    for folder <- ~w(deps _build), do: File.rm_rf!(Path.join(dir, folder))
    assert run.([Path.join(dir, "moved/bin/user"), "eval", "User.main"]) =~ "requeued, shutdown"
    assert Redis.list(c.port, "queue:default") == ["job", "job"]
  end
end
