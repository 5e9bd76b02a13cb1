# Runs the demo's jobs. Patterns stand in for a JSON library, which OTP 25 lacks.
[queue] = System.argv()

options =
  for [_, name, value] <- Regex.scan(~r/"(\w+)": (\d+)/, System.fetch_env!("OPTIONS")),
      do: {String.to_atom(name), String.to_integer(value)}

{:ok, worker} = Reapkit.Worker.start_link([queues: [queue]] ++ options)
IO.puts("ready")

for {:ok, %Reapkit.Job{} = job} <- Stream.repeatedly(fn -> Reapkit.Worker.claim(worker) end) do
  [_, jid] = Regex.run(~r/"jid": ?"([^"]+)"/, job.payload)
  [_, seconds] = Regex.run(~r/"args": ?\[([\d.]+)\]/, job.payload)
  IO.puts("started #{jid}")
  seconds |> Float.parse() |> elem(0) |> Kernel.*(1_000) |> round() |> Process.sleep()
  IO.puts("finished #{jid}")
  Reapkit.Worker.ack(job)
end
