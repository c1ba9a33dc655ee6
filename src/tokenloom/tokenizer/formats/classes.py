"""Which of its classes transformers takes for a folder, and what each does without being told.

The tables describe transformers 5.27, and the tests hold them against it.
"""

from typing import Any

from msgspec import structs

from tokenloom.tokenizer.spec import Roles

# These take a tokenizer as its files describe it.
GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend", "SentencePieceBackend")
BERT_ROLES = Roles(unk="[UNK]", pad="[PAD]", sep="[SEP]", cls="[CLS]", mask="[MASK]")
ROBERTA_ROLES = Roles("<s>", "</s>", "<unk>", "<pad>", sep="</s>", cls="<s>", mask="<mask>")
_END = "<|endoftext|>"
GPT2_ROLES = Roles(bos=_END, eos=_END, unk=_END)
CLIP_ROLES = Roles(bos="<|startoftext|>", eos=_END, unk=_END, pad=_END)
LLAMA_ROLES = Roles(bos="<s>", eos="</s>", unk="<unk>")
T5_ROLES = Roles(eos="</s>", unk="<unk>", pad="<pad>")
# Older configs leave the roles to their class's defaults. The tokens give the class away.
CUSTOMARY_ROLES = (BERT_ROLES, ROBERTA_ROLES, LLAMA_ROLES, T5_ROLES, GPT2_ROLES)
ROLES = {
    **dict.fromkeys(("GPT2Tokenizer", "CodeGenTokenizer"), GPT2_ROLES),
    **dict.fromkeys(("LlamaTokenizer", "CodeLlamaTokenizer"), LLAMA_ROLES),
    **dict.fromkeys(("T5Tokenizer", "MT5Tokenizer"), T5_ROLES),
    "BigBirdTokenizer": Roles("<s>", "</s>", "<unk>", "<pad>", "[SEP]", "[CLS]", "[MASK]"),
    "DebertaV2Tokenizer": structs.replace(BERT_ROLES, bos="[CLS]", eos="[SEP]"),
    "GemmaTokenizer": Roles("<bos>", "<eos>", "<unk>", "<pad>", mask="<mask>"),
    "Qwen2Tokenizer": Roles(eos=_END, unk=_END, pad=_END),
    "CLIPTokenizer": CLIP_ROLES,
    "MarianTokenizer": T5_ROLES,
    **dict.fromkeys(("XLMRobertaTokenizer", "CamembertTokenizer"), ROBERTA_ROLES),
    **dict.fromkeys(("MBartTokenizer", "NllbTokenizer"), ROBERTA_ROLES),
    "MBart50Tokenizer": structs.replace(ROBERTA_ROLES, bos=None),
}
# Each class, without "Tokenizer", and the values of model_type that lead to it.
_MODEL_TYPES = """
Albert: albert yoso; Bart: florence2; Barthez: barthez; Bartpho: bartpho; Bert: align bark bert blip
bros chinese_clip convbert distilbert electra ernie flava git grounding-dino layoutlm megatron-bert
mm-grounding-dino nezha nomic_bert qdqbert realm retribert squeezebert tvp vilt visual_bert;
BertGeneration: bert-generation; BertJapanese: bert-japanese; Bertweet: bertweet; BigBird: big_bird;
BioGpt: biogpt; Blenderbot: blenderbot; BlenderbotSmall: blenderbot-small; ByT5: byt5; CLIP: aimv2
clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip; CTRL: ctrl;
Camembert: camembert; Canine: canine; Clvp: clvp; CodeLlama: code_llama; Cohere: aya_vision cohere
cohere2; Cpm: cpm; CpmAnt: cpmant; DPRQuestionEncoder: dpr; Deberta: deberta; DebertaV2: deberta-v2;
Dia: dia; Ergo: ergo; Esm: esm; Esmc: esmc esmfold2; FNet: fnet; FSMT: fsmt; Flaubert: flaubert;
Funnel: funnel; GPT2: blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip
instructblipvideo jais2 opt phi starcoder2; GPTNeoX: falcon_mamba gpt_neox mamba mamba2 mpt olmo
olmoe rwkv xlstm; GPTNeoXJapanese: gpt_neox_japanese; GPTSw3: gpt-sw3; Gemma: diffusion_gemma gemma
gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma shieldgemma2 t5gemma zaya; Herbert:
herbert; LED: led; Lasr: lasr_ctc lasr_encoder; LayoutLMv2: layoutlmv2; LayoutLMv3: layoutlmv3;
LayoutXLM: layoutxlm; Llama: idefics idefics2; Luke: luke; Lxmert: lxmert; M2M100: m2m_100; MBart:
mbart; MBart50: mbart50; MLuke: mluke; MPNet: mpnet; Marian: marian; MarkupLM: markuplm; Mgpstr:
mgp-str; MobileBert: mobilebert; Mvp: mvp; MyT5: myt5; Nllb: nllb nllb-moe; Nougat: nougat
pp_formulanet; OpenAIGPT: openai-gpt; PLBart: plbart; Parakeet: granite_speech5_ctc nemotron3_5_asr
nemotron_asr_streaming omniasr_ctc parakeet_ctc parakeet_rnnt parakeet_tdt; Pegasus: pegasus;
Perceiver: perceiver; Phobert: phobert; ProphetNet: prophetnet; Qwen2: audioflamingo3 colqwen2
cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr llava_onevision1_5
moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe
qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl qwen3_vl_moe vibevoice;
Qwen3_5: qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe qwen4_moe_text
qwen4_text; Rag: rag; Reformer: reformer; RemBert: rembert; RoCBert: roc_bert; RoFormer: roformer;
Roberta: bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta
roberta-prelayernorm; SeamlessM4T: seamless_m4t seamless_m4t_v2; Siglip: siglip; Siglip2: siglip2;
Speech2Text: speech_to_text; SpeechT5: speecht5; Splinter: splinter; T5: mt5 musicgen
musicgen_melody switch_transformers t5; Tapas: tapas; Tipsv2: tipsv2; TokenizersBackend: EvollaModel
arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe flex_olmo fuyu glm
glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2 gpt_bigcode gradium_phonon_tts
granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm
internlm2 internlm3 iquestcoder jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash
minicpm3 minicpm_ocr minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral
mistral3 mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron
nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x persimmon
phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5 vipllava voxtral
voxtral_realtime xlm-roberta-xl; Udop: udop; VideoPrism: videoprism; Vits: vits; Wav2Vec2CTC:
data2vec-audio hubert unispeech unispeech-sat wav2vec2 wav2vec2-bert wav2vec2-conformer;
Wav2Vec2PhonemeCTC: wav2vec2_phoneme; Whisper: whisper; XGLM: xglm; XLM: xlm; XLMRoberta: gte
jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod; XLNet: xlnet;
"""
CLASS_OF_TYPE = {
    kind: name if name in GENERIC_CLASSES else f"{name}Tokenizer"
    for name, *kinds in map(str.split, _MODEL_TYPES.replace(":", "").split(";")[:-1])
    for kind in kinds
}
# transformers has no class for these, and cannot read their bare .model. It was made for this one.
MADE_FOR = {
    **dict.fromkeys(("longt5", "pix2struct", "umt5"), "T5Tokenizer"),
    **dict.fromkeys(("kosmos-2", "xlm-roberta-xl"), "XLMRobertaTokenizer"),
    **dict.fromkeys(("bigbird_pegasus", "pegasus_x"), "PegasusTokenizer"),
    "nystromformer": "AlbertTokenizer",
}
# For these, transformers distrusts the class that the files name.
OVERRULING_TYPES = (
    *("qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp"),
    *("hyperclovax_vision_v2", "siglip2"),
)
_PADDED_ON_THE_LEFT = (
    "CodeLlama",
    "Cohere",
    "Ergo",
    "Gemma",
    "Llama",
    "Phi3Small",
    "Siglip2",
    "XLNet",
)
_WITH_TYPE_IDS = (
    *("Bert", "Canine", "ConvBert", "Deberta", "DPRContextEncoder", "DPRQuestionEncoder"),
    *("Electra", "LayoutLM", "LayoutLMv2", "Lxmert", "MarkupLM", "MobileBert", "SqueezeBert"),
)
_INPUT_NAMES = {
    **dict.fromkeys(_WITH_TYPE_IDS, ("input_ids", "token_type_ids", "attention_mask")),
    "DebertaV2": ("input_ids", "attention_mask", "token_type_ids"),
    "FNet": ("input_ids", "token_type_ids"),
}


def chosen(named: str, model_type: str) -> str | None:
    """The class whose rules the vocabulary was made for, without "Fast" at its end."""
    named, registered = named.removesuffix("Fast"), CLASS_OF_TYPE.get(model_type)
    if named in GENERIC_CLASSES or (named and model_type not in OVERRULING_TYPES):
        return named
    return None if registered in GENERIC_CLASSES else registered


def sets_class_aside(model_type: str) -> bool:
    """Whether transformers takes its generic class for this type, whatever the files name."""
    return CLASS_OF_TYPE.get(model_type) in GENERIC_CLASSES


def defaults(class_name: str | None, model_type: str) -> dict[str, Any]:
    """The settings that live in the class's code. A saved folder has to state them."""
    if sets_class_aside(model_type):
        return {}
    family = (class_name or "").removesuffix("Tokenizer")
    settings: dict[str, Any] = {"padding_side": "left"} if family in _PADDED_ON_THE_LEFT else {}
    if family in _INPUT_NAMES:
        settings["model_input_names"] = list(_INPUT_NAMES[family])
    return settings
