alias Reapkit.{IdleReaper, Job, Worker}
{:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)
{:ok, _} = IdleReaper.start_link(name: Idle, supervisor: pool)
{:ok, worker} = Worker.start_link(url: System.get_env("REDIS_URL"), queues: ["default"])
broker = fn -> {Agent, fn -> :your_connection end} end

with {:ok, %Job{} = job} <- Worker.claim(worker, wait_ms: 2_000) do
  IdleReaper.with_connection(Idle, :broker, broker, 60_000, fn _pid -> IO.puts(job.payload) end)
  Worker.ack(job)
end
