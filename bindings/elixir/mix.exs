defmodule Mix.Tasks.Compile.ReapkitNif do
  @moduledoc false
  # Builds the NIF with cargo, so that the package needs nothing from Hex.
  use Mix.Task.Compiler

  @impl true
  def run(_args) do
    built = build()
    installed = Path.join(Mix.Project.app_path(), "priv/reapkit_nif.so")

    if File.read(installed) == {:ok, File.read!(built)} do
      {:noop, []}
    else
      # Writing in place would crash a VM that has the library loaded.
      File.mkdir_p!(Path.dirname(installed))
      File.cp!(built, installed <> ".new")
      File.rename!(installed <> ".new", installed)
      {:ok, []}
    end
  end

  defp build do
    System.find_executable("cargo") ||
      Mix.raise("reapkit needs cargo, from Rust 1.91 or later: see https://rustup.rs")

    # Mix compiles a dependency in :prod, whatever the environment of the project that uses it.
    {profile, folder} = if Mix.env() == :prod, do: {"release", "release"}, else: {"dev", "debug"}
    target = Path.expand(System.get_env("CARGO_TARGET_DIR", "../../target"), __DIR__)
    args = ~w(build --quiet --package reapkit-nif --profile #{profile} --target-dir) ++ [target]
    extension = if :os.type() == {:unix, :darwin}, do: "dylib", else: "so"
    built = Path.join([target, folder, "libreapkit_nif.#{extension}"])
    File.exists?(built) || Mix.shell().info("Compiling reapkit's NIF with cargo")

    case System.cmd("cargo", args, cd: Path.join(__DIR__, "native"), stderr_to_stdout: true) do
      {_output, 0} -> built
      {output, _status} -> Mix.raise("cargo could not build reapkit's NIF:\n\n#{output}")
    end
  end
end

defmodule Reapkit.MixProject do
  use Mix.Project

  def project do
    [
      app: :reapkit,
      version: "0.1.0",
      description: "Closes idle connections and recovers the jobs of dead Redis workers",
      elixir: "~> 1.14",
      compilers: [:reapkit_nif | Mix.compilers()],
      test_ignore_filters: [~r"^test/scripts/"],
      elixirc_paths: if(Mix.env() == :test, do: ["lib", "test/support"], else: ["lib"])
    ]
  end

  def application, do: [extra_applications: [:logger]]
end
