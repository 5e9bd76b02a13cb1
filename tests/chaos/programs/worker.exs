defmodule Chaos do
  @moduledoc "A worker in Elixir."

  alias Reapkit.{Job, Worker}

  # Shared with Python, so that either may take a notice.
  @group "default"

  def main do
    {:ok, _} = Application.ensure_all_started(:reapkit)

    # Elixir 1.14 has no JSON.
    limits =
      for [_, name, value] <- Regex.scan(~r/"(\w+)": (\d+)/, System.fetch_env!("CHAOS_OPTIONS")),
          do: {String.to_atom(name), String.to_integer(value)}

    options = [
      queues: "CHAOS_QUEUES" |> System.fetch_env!() |> String.split(",") |> Map.new(&{&1, 1}),
      group: @group,
      on_recovered: &note(["recovered", &1.jid, &1.owner, &1.count]),
      on_death: &note(["death", &1.jid, &1.owner, &1.count, @group])
    ]

    {:ok, worker} = Worker.start_link(options ++ limits)
    note(["ready", @group])

    for _ <- 1..String.to_integer(System.fetch_env!("CHAOS_THREADS")) do
      spawn_link(fn -> consume(worker) end)
    end

    Process.sleep(:infinity)
  end

  defp consume(worker) do
    case Worker.claim(worker) do
      {:ok, %Job{} = job} -> perform(job)
      {:ok, nil} -> :ok
      {:error, _} -> Process.sleep(250)
    end

    consume(worker)
  end

  defp perform(job) do
    [_, jid, sleep_ms, poisonous] = Regex.run(~r/"jid": "(\w+)".*\[(\d+), (\w+)\]/, job.payload)
    note(["start", jid])
    Process.sleep(String.to_integer(sleep_ms))

    if poisonous == "true" do
      note(["crash", jid])
      :erlang.halt(137, flush: false)
    end

    note(["finish", jid])

    case Worker.ack(job) do
      {:ok, acked} -> note(["ack", jid, acked])
      {:error, _} -> note(["ack", jid, "error"])
    end
  end

  defp note(words) do
    line = Enum.join([System.os_time(:microsecond) / 1.0e6 | words], " ") <> "\n"
    :ok = :file.write(ledger(), line)
  end

  # A raw file belongs to the process that opened it.
  defp ledger do
    with nil <- Process.get(:ledger) do
      file = File.open!(System.fetch_env!("CHAOS_LEDGER"), [:append, :raw])
      Process.put(:ledger, file)
      file
    end
  end
end

Chaos.main()
