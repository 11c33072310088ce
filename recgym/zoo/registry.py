"""Every model, by name."""

from typing import Any, NamedTuple

from gymnasium import spaces

from recgym.errors import RecgymError, suggest
from recgym.zoo.models import (
    autoencoders,
    baskets,
    content,
    deep,
    factorisation,
    factors,
    hybrid,
    interest,
    neighbours,
    recurrent,
    rrn,
    variational,
    windows,
)
from recgym.zoo.ranking import Inputs, RankingModel


class Entry(NamedTuple):
    name: str
    family: str
    model: type[RankingModel]
    paper: str

    @property
    def is_backbone(self) -> bool:
        """It reads features as well as ids, so any agent can be built on it."""
        return self.family in ("interaction", "sequential")

    @property
    def runs_in_feed(self) -> bool:
        return not issubclass(self.model, content.TagModel)

    @property
    def uses(self) -> list[str]:
        uses = {"ranking": True, "ratings": self.model.predicts_ratings}
        uses |= {"feed": True, "backbone": self.is_backbone}
        return [use for use in uses if uses[use]] if self.runs_in_feed else ["tags"]


_FAMILIES: dict[str, dict[str, tuple[type[RankingModel], str]]] = {
    "baseline": {
        "popularity": (neighbours.Popularity, ""),
        "ease": (neighbours.EASE, "Steck 2019"),
    },
    "interaction": {
        "lr": (factorisation.LR, ""),
        "fm": (factorisation.FM, "Rendle 2010"),
        "ffm": (factorisation.FFM, "Juan et al. 2016"),
        "deep-crossing": (deep.DeepCrossing, "Shan et al. 2016"),
        "fnn": (deep.FNN, "Zhang, Du and Wang 2016"),
        "ipnn": (deep.IPNN, "Qu et al. 2016"),
        "opnn": (deep.OPNN, "Qu et al. 2016"),
        "wide-deep": (deep.WideDeep, "Cheng et al. 2016"),
        "dcn": (deep.DCN, "Wang et al. 2017"),
        "deepfm": (deep.DeepFM, "Guo et al. 2017"),
        "nfm": (factorisation.NFM, "He and Chua 2017"),
        "afm": (factorisation.AFM, "Xiao et al. 2017"),
        "din": (interest.DIN, "Zhou et al. 2018"),
        "dien": (interest.DIEN, "Zhou et al. 2019"),
    },
    "collaborative": {
        "usercf": (neighbours.UserCF, ""),
        "itemcf": (neighbours.ItemCF, "Sarwar et al. 2001"),
        "mf": (factors.MF, "Koren et al. 2009"),
        "bpr": (factors.BPR, "Rendle et al. 2009"),
        "gmf": (factors.GMF, "He et al. 2017"),
        "ncf": (factors.NCF, "He et al. 2017"),
        "neumf": (factors.NeuMF, "He et al. 2017"),
        "cccfnet": (hybrid.CCCFNet, "Lian et al. 2017"),
        "cmn": (hybrid.CMN, "Ebesu, Shen and Fang 2018"),
        "rule-mlp": (hybrid.RuleMLP, "Alashkar et al. 2017"),
    },
    "autoencoder": {
        "i-autorec": (autoencoders.IAutoRec, "Sedhain et al. 2015"),
        "u-autorec": (autoencoders.UAutoRec, "Sedhain et al. 2015"),
        "cdae": (autoencoders.CDAE, "Wu et al. 2016"),
        "mult-vae": (variational.MultVAE, "Liang et al. 2018"),
        "bivae": (variational.BiVAE, "Truong, Salah and Lauw 2021"),
    },
    "sequential": {
        "fpmc": (baskets.FPMC, "Rendle et al. 2010"),
        "fossil": (baskets.Fossil, "He and McAuley 2016"),
        "hrm": (baskets.HRM, "Wang et al. 2015"),
        "dream": (baskets.DREAM, "Yu et al. 2016"),
        "gru4rec": (recurrent.GRU4Rec, "Hidasi et al. 2016"),
        "context-rnn": (recurrent.ContextRNN, "Smirnova and Vasile 2017"),
        "rrn": (rrn.RRN, "Wu et al. 2017"),
        "caser": (windows.Caser, "Tang and Wang 2018"),
        "rcnn": (windows.RCNN, "Xu et al. 2019"),
        "sasrec": (windows.SASRec, "Kang and McAuley 2018"),
        "nextitnet": (windows.NextItNet, "Yuan et al. 2019"),
        "ksr": (recurrent.KSR, "Huang et al. 2018"),
    },
    "content": {
        "hashtag-cnn": (content.HashtagCNN, "Gong and Zhang 2016"),
        "image-tag-cnn": (content.ImageTagCNN, "Nguyen et al. 2017"),
        "deepconn": (content.DeepCoNN, "Zheng, Noroozi and Yu 2017"),
    },
}
MODELS = {
    name: Entry(name, family, *about)
    for family, members in _FAMILIES.items()
    for name, about in members.items()
}


def find(name: str) -> Entry:
    plain = str(name).strip().lower().replace("_", "-")
    if plain not in MODELS:
        raise RecgymError(f"Unknown model '{name}'. {suggest(plain, MODELS)}")
    return MODELS[plain]


def find_backbone(name: str) -> Entry:
    if not (entry := find(name)).is_backbone:
        raise RecgymError(
            f"'{entry.name}' reads no features, so it cannot be a backbone. Choose a "
            "feature-interaction or sequential model."
        )
    return entry


def build(name: str, inputs: Inputs | spaces.Space, **settings: Any) -> RankingModel:
    """An untrained model for an environment's observation space, or for any other `Inputs`."""
    if isinstance(inputs, Inputs):
        model = find(name).model
    else:
        model, inputs = find_backbone(name).model, Inputs.from_space(inputs)
    return model(inputs, model.Settings.parse(settings, f"model '{name}'"))
