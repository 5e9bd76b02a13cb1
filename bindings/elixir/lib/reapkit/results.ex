defmodule Reapkit.Outcome do
  @moduledoc """
  What one reclaim did. `:gone` means that the job had already left the list.
  `count` is its recovery count: 0 if it is gone or has no usable jid.
  """
  defstruct [:verdict, :count]
  @type t :: %__MODULE__{verdict: :requeued | :killed | :gone, count: non_neg_integer()}
end

defmodule Reapkit.ListError do
  @moduledoc "A list that could not be read or moved, and why."
  defstruct [:key, :message]
  @type t :: %__MODULE__{key: String.t(), message: String.t()}
end

defmodule Reapkit.Report do
  @moduledoc """
  What a sweep did, or in a dry run would do. `waiting` counts the jobs whose owner's heartbeat
  is missing, but not yet for `:grace_ms`.
  """
  defstruct [:requeued, :killed, :waiting, :errors]

  @type t :: %__MODULE__{
          requeued: non_neg_integer(),
          killed: non_neg_integer(),
          waiting: non_neg_integer(),
          errors: [Reapkit.ListError.t()]
        }
end

defmodule Reapkit.Owner do
  @moduledoc "A process that private lists belong to. `holds` counts its jobs by queue."
  defstruct [:id, :layout, :state, :silent_ms, :holds]

  @type t :: %__MODULE__{
          id: String.t(),
          layout: atom(),
          state: :alive | :missing | :dead,
          silent_ms: non_neg_integer(),
          holds: %{String.t() => non_neg_integer()}
        }
end

defmodule Reapkit.Orphan do
  @moduledoc "A job whose owner is not alive. `count` is how often it has been recovered so far."
  defstruct [:owner, :queue, :jid, :job_class, :count, :age_ms]

  @type t :: %__MODULE__{
          owner: String.t(),
          queue: String.t(),
          jid: String.t() | nil,
          job_class: String.t() | nil,
          count: non_neg_integer(),
          age_ms: non_neg_integer()
        }
end

defmodule Reapkit.Status do
  @moduledoc "What is in Redis now. `notices` counts each group's undelivered death notices."
  defstruct [:owners, :orphans, :notices, :errors]

  @type t :: %__MODULE__{
          owners: [Reapkit.Owner.t()],
          orphans: [Reapkit.Orphan.t()],
          notices: %{String.t() => non_neg_integer()},
          errors: [Reapkit.ListError.t()]
        }
end

defmodule Reapkit.Recovery do
  @moduledoc "A job that was put back on its queue, as `:on_recovered` gets it."
  defstruct [:payload, :jid, :job_class, :queue, :count, :owner]

  @type t :: %__MODULE__{
          payload: binary(),
          jid: String.t() | nil,
          job_class: String.t() | nil,
          queue: String.t(),
          count: non_neg_integer(),
          owner: String.t() | nil
        }
end

defmodule Reapkit.Death do
  @moduledoc """
  A job that was moved to the dead set, as `:on_death` gets it. `id` is the same if the notice is
  delivered again, and `died_at` is in seconds since 1970 by Redis's clock.
  """
  defstruct [:payload, :jid, :job_class, :queue, :count, :owner, :id, :died_at]

  @type t :: %__MODULE__{
          payload: binary(),
          jid: String.t() | nil,
          job_class: String.t() | nil,
          queue: String.t(),
          count: non_neg_integer(),
          owner: String.t() | nil,
          id: String.t(),
          died_at: float()
        }
end

defmodule Reapkit.Job do
  @moduledoc """
  A claimed job: its `payload` as it was enqueued, and the bare name of its `queue`.
  Any process of this node may end it.
  """
  @derive {Inspect, only: [:payload, :queue]}
  defstruct [:payload, :queue, :hold]
  @type t :: %__MODULE__{payload: binary(), queue: String.t(), hold: term()}
end
