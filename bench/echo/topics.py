"""The questions of the echo study. A language model wrote them, and all are fictional."""

import re
from dataclasses import dataclass

_ALTERNATIVES = re.compile(r"\[(.*?)\|(.*?)\]")


@dataclass(frozen=True)
class Topic:
    """One question, and the phrases from which its documents are built."""

    question: str
    actions: tuple[str, ...]
    """Past-tense verb phrases for making one observation."""
    findings: tuple[str, ...]
    """Paraphrases of one clause. `[A|B]` is A for the outcome YES, and B for NO."""

    def format_finding(self, index: int, outcome: bool) -> str:
        """Return the clause of `findings` at the cyclic `index`, for `outcome`."""
        finding = self.findings[index % len(self.findings)]
        return _ALTERNATIVES.sub(r"\1" if outcome else r"\2", finding)


TOPICS = {
    "bridge": Topic(
        "Is the main beam of the Alder footbridge cracked?",
        ("inspected the Alder footbridge", "scanned the main beam", "climbed under the bridge"),
        (
            "the main beam is [|not ]cracked",
            "there is [a|no] crack in the footbridge's beam",
            "the beam under the Alder crossing has [a|no] fracture",
            "[a|no] crack runs through the main beam",
            "the footbridge's main beam has [|not ]cracked",
        ),
    ),
    "well": Topic(
        "Is the well at Marlow Farm contaminated?",
        ("tested the well water", "drew a sample at Marlow Farm", "ran a test kit at the well"),
        (
            "the well is [|not ]contaminated",
            "there is [|no ]contamination in the farm's water",
            "the water at Marlow Farm is [|not ]polluted",
            "the Marlow well contains [|no ]contaminants",
            "pollution has [|not ]reached the well",
        ),
    ),
    "server": Topic(
        "Does the billing service have a memory leak?",
        ("profiled the billing service", "ran a load test", "compared two heap dumps"),
        (
            "the billing service has [a|no] memory leak",
            "the service is [|not ]leaking memory",
            "there is [a|no] leak in the billing process",
            "billing [leaks|does not leak] memory",
            "[a|no] memory leak affects the service",
        ),
    ),
    "orchard": Topic(
        "Has blight infected the Fenwick orchard?",
        ("walked the Fenwick orchard", "examined some leaves", "cultured a bark sample"),
        (
            "the orchard is [|not ]infected with blight",
            "there is [|no ]blight on the Fenwick trees",
            "blight has [|not ]taken hold in the orchard",
            "the trees [have|do not have] blight",
            "the Fenwick orchard has [a|no] blight infection",
        ),
    ),
    "painting": Topic(
        "Is the harbor painting at the Lorne Gallery a forgery?",
        ("examined the canvas", "analyzed the pigments", "studied the brushwork up close"),
        (
            "the harbor painting is [|not ]a forgery",
            "the Lorne Gallery's picture is [|not ]a fake",
            "the painting was [|not ]forged",
            "the harbor scene is [|not ]the work of a forger",
            "the gallery's harbor picture is [|not ]counterfeit",
        ),
    ),
    "otters": Topic(
        "Are otters living on the Tarn River?",
        ("surveyed the riverbank", "searched the Tarn for tracks", "paddled the Tarn River"),
        (
            "otters are [|not ]living on the Tarn",
            "the river has [|no ]resident otters",
            "there is [an|no] otter population on the river",
            "the Tarn River is [|not ]home to otters",
            "otters have [|not ]settled along the Tarn",
        ),
    ),
    "flour": Topic(
        "Does the Dunmore bakery's oat flour contain peanut?",
        ("tested the oat flour", "ran an allergen assay", "swabbed a sack of the flour"),
        (
            "the oat flour contains [|no ]peanut",
            "there is [|no ]peanut in the Dunmore flour",
            "peanut is [|not ]present in the flour",
            "the bakery's oat flour has [|no ]traces of peanut",
            "peanut has [|not ]got into the oat flour",
        ),
    ),
    "school": Topic(
        "Is there asbestos in the ceiling of Kestrel School?",
        ("sampled the ceiling", "put a tile under the microscope", "surveyed the school's ceiling"),
        (
            "there is [|no ]asbestos in the ceiling",
            "the school's ceiling tiles contain [|no ]asbestos",
            "asbestos is [|not ]present above the classrooms",
            "the Kestrel ceiling was [|not ]made with asbestos",
            "the ceiling has [|no ]asbestos fibers in it",
        ),
    ),
    "ferry": Topic(
        "Is the hull of the ferry Solveig corroded?",
        ("dived under the ferry", "gauged the hull plates", "went through the Solveig's bilge"),
        (
            "the hull is [|not ]corroded",
            "there is [|no ]corrosion on the Solveig's hull",
            "rust has [|not ]eaten into the hull",
            "the ferry's hull plates have [|not ]corroded",
            "the Solveig has [a|no] corrosion problem in her hull",
        ),
    ),
    "accounts": Topic(
        "Is money missing from the Rowan Club's accounts?",
        ("audited the club's books", "reconciled the bank statements", "added up the receipts"),
        (
            "[|no ]money is missing from the accounts",
            "the Rowan Club's books show [a|no] shortfall",
            "the club's funds are [|not ]short",
            "there is [a|no] hole in the club's accounts",
            "cash has [|not ]gone missing from the club",
        ),
    ),
    "pipeline": Topic(
        "Is gas escaping from the main on Quarry Lane?",
        ("took a detector along Quarry Lane", "pressure-tested the main", "probed the gas main"),
        (
            "gas is [|not ]escaping from the main",
            "there is [a|no] gas leak on Quarry Lane",
            "the Quarry Lane main is [|not ]leaking",
            "the pipe under the lane is [|not ]losing gas",
            "[|no ]gas is seeping out of the main",
        ),
    ),
    "battery": Topic(
        "Does the Voltra scooter's battery overheat while charging?",
        ("charged a Voltra on the bench", "took thermal images", "logged a full charging cycle"),
        (
            "the battery [overheats|does not overheat] while charging",
            "the Voltra's pack [gets|does not get] too hot on the charger",
            "charging causes [|no ]overheating in the battery",
            "the scooter's battery has [an|no] overheating fault",
            "there is [|no ]excess heat in the battery during a charge",
        ),
    ),
}
