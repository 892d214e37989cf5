"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def text(metavar: str, explanation: str) -> Any:
    return Option(metavar=metavar, help=explanation, show_default=False)


Text = str | None
Steps = Annotated[Text, text("N", "Steps in all, such as 50000 or 1e6.")]
Algo = Annotated[str, Argument(metavar="ALGO", help="From `canter list`, or module:Class.")]
Env = Annotated[Text, Argument(metavar="ENV", help="A Gymnasium or PettingZoo id, or module:name.")]
EvalEnv = Annotated[Text, text("ENV", "Evaluate on this environment while training.")]
EnvArgs = Annotated[list[str] | None, text("KEY=VALUE", "A keyword for making the environment.")]
Bounds = Annotated[Text, text("RULE", "Hard action bounds: a rule's name, or module:function.")]
OwnAlgo = Annotated[Text, text("module:Class", "Your own algorithm, if the run used one.")]
Encoder = Annotated[Text, text("module:Class", "Your own encoder of observations.")]
Debug = Annotated[
    bool | None, Option("--debug/--no-debug", help="Do not compile, so that breakpoints work.")
]
Callback = Annotated[Text, text("module:function", "Call this with each row of metrics.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option; `canter list ALGO` shows them."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Trust = Annotated[bool, Option("--trust", help="Import the code that the run names.")]
Progress = Annotated[bool | None, Option("--progress/--no-progress", help="Show progress.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]

PolicyPath = Annotated[Path, Argument(metavar="DIR", help="A run folder, or a saved policy.")]
Which = Annotated[str, Option(metavar="latest|best", help="The policy to play.")]
ActingSets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change how it acts, as in target_return=100."),
]
EpisodeSeed = Annotated[int, Option(metavar="S", help="Episode i starts from seed + i.")]
EpisodeSteps = Annotated[int | None, text("N", "Cut episodes at this length.")]

Data = Annotated[Text, text("PATH", "A data set: a file, or a Minari folder or id.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME[,NAME]", help="Name columns, such as observations=x,y."),
]
ActionSpace = Annotated[Text, text("N|LOW,HIGH", "The data's number of actions, or their limits.")]
Endings = Annotated[
    Text, text("KIND|N", "If the data does not tell: terminated, truncated or the time limit.")
]
ActionScale = Annotated[Text, text("env|unit", "Logged actions are as executed, or from -1 to 1.")]
Download = Annotated[bool, Option("--download", help="Fetch a Minari id that is not here.")]
Format = Annotated[str, Option("--format", metavar="canter|minari", help="The format of --out.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file at --out.")]

CostLimit = Annotated[float | None, text("X", "The most that an episode may cost.")]
Preprocess = Annotated[Text, text("P", "atari or none; by default the preset's.")]
Init = Annotated[Text, text("PATH", "Start from this run's policy, or a saved one.")]
Preset = Annotated[Text, text("P", "auto (the default), none, tuned, reference or atari.")]
Backend = Annotated[Text, text("B", "auto (the default), host, compiled or envpool.")]
Config = Annotated[Path | None, text("FILE", "Options in TOML, YAML or JSON.")]
CollectorsRay = Annotated[
    Text, text("ADDRESS", "The Ray cluster for collectors; local by default.")
]

Jobs = Annotated[int | None, text("N", "Processes at once; by default one to a core.")]
JobsRay = Annotated[Text, text("local|ADDRESS", "Run as tasks on Ray.")]
SharedOut = Annotated[
    Text, text("DIR", "The folder; by default in runs/, named after the command.")
]
Afresh = Annotated[bool, Option("--overwrite", help="Start afresh, in place of going on.")]
