#include "import/hub/architectures.h"

#include <stddef.h>

#define SETTING(key, kind) {#key, SETTING_##kind, NULL}
#define FIXED(key, value) {#key, SETTING_FIXED, #value}
#define INERT(key) SETTING(key, INERT)

// clang-format off
const Setting common_settings[] = {
    // The importer reads these where a task needs them.
    INERT(model_type), INERT(architectures), INERT(id2label), INERT(num_labels), INERT(problem_type),
    INERT(eos_token_id), INERT(decoder_start_token_id),
    // How the folder came about.
    INERT(transformers_version), INERT(unsloth_version), INERT(unsloth_fixed), INERT(dtype), INERT(torch_dtype),
    INERT(name_or_path), INERT(finetuning_task), INERT(tokenizer_class), INERT(label2id), INERT(bos_token_id),
    INERT(pad_token_id), INERT(sep_token_id), INERT(unk_token_id), INERT(eos_token_ids), INERT(initializer_factor),
    // How other software runs it.
    INERT(use_cache), INERT(output_past), INERT(output_attentions), INERT(output_hidden_states), INERT(output_scores),
    INERT(return_dict), INERT(return_dict_in_generate), INERT(torchscript), INERT(use_bfloat16), INERT(tf_legacy_loss),
    INERT(gradient_checkpointing), INERT(chunk_size_feed_forward), INERT(attn_implementation), INERT(pretraining_tp),
    INERT(transformers.js_config), INERT(task_specific_params), INERT(prefix), INERT(sentence_transformers),
    INERT(sbert_ce_default_activation_function),
    // Defaults for the options of transformers' generate(). An executable's `generate` has its own.
    INERT(max_length), INERT(min_length), INERT(do_sample), INERT(temperature), INERT(top_k), INERT(top_p),
    INERT(typical_p), INERT(num_beams), INERT(num_beam_groups), INERT(diversity_penalty), INERT(early_stopping),
    INERT(length_penalty), INERT(repetition_penalty), INERT(no_repeat_ngram_size), INERT(num_return_sequences),
    INERT(encoder_no_repeat_ngram_size), INERT(remove_invalid_values),
    FIXED(pruned_heads, {}), FIXED(add_cross_attention, false), FIXED(is_decoder, false),
    FIXED(is_encoder_decoder, false), FIXED(tie_encoder_decoder, false), FIXED(tie_word_embeddings, true),
    {0},
};

static const Setting llama_family_settings[] = {
    SETTING(vocab_size, COUNT), SETTING(hidden_size, COUNT), SETTING(intermediate_size, COUNT),
    SETTING(num_hidden_layers, COUNT), SETTING(num_attention_heads, COUNT), SETTING(num_key_value_heads, COUNT),
    SETTING(head_dim, COUNT), SETTING(hidden_act, ACTIVATION), SETTING(rms_norm_eps, REAL), SETTING(rope_theta, REAL),
    SETTING(rope_scaling, ROPE), SETTING(rope_parameters, ROPE), SETTING(attention_dropout, SHARE),
    SETTING(classifier_dropout, SHARE), SETTING(initializer_range, REAL), SETTING(pad_token_id, TOKEN),
    SETTING(max_position_embeddings, OWN_COUNT), SETTING(tie_word_embeddings, OWN_TRUTH),
    FIXED(partial_rotary_factor, 1), FIXED(rope_interleaved, false), FIXED(token_classification_bias, true),
    {0},
};

static const Setting llama_settings[] = {
    SETTING(attention_bias, TRUTH), SETTING(mlp_bias, TRUTH), FIXED(is_llama_config, true), INERT(max_sequence_length),
    {0},
};

static const Setting mistral_settings[] = {
    SETTING(sliding_window, WINDOW), FIXED(attention_bias, false), FIXED(mlp_bias, false),
    {0},
};

static const Setting qwen2_settings[] = {
    SETTING(use_sliding_window, TRUTH), SETTING(sliding_window, WINDOW), SETTING(max_window_layers, TOKEN),
    SETTING(layer_types, LAYER_TYPES), FIXED(use_mrope, false),
    {0},
};

static const Setting gpt2_settings[] = {
    SETTING(vocab_size, COUNT), SETTING(n_positions, COUNT), SETTING(n_embd, COUNT), SETTING(n_inner, COUNT),
    SETTING(n_layer, COUNT), SETTING(n_head, COUNT), SETTING(activation_function, ACTIVATION),
    SETTING(layer_norm_epsilon, REAL), SETTING(scale_attn_weights, TRUTH),
    SETTING(scale_attn_by_inverse_layer_idx, TRUTH), SETTING(embd_pdrop, SHARE), SETTING(attn_pdrop, SHARE),
    SETTING(resid_pdrop, SHARE), SETTING(classifier_dropout, SHARE), SETTING(initializer_range, REAL),
    SETTING(tie_word_embeddings, OWN_TRUTH), FIXED(n_special, 0), INERT(n_ctx), INERT(predict_special_tokens),
    INERT(reorder_and_upcast_attn), // only for 16 bits
    // For a head that chooses among several texts.
    INERT(summary_type), INERT(summary_use_proj), INERT(summary_activation), INERT(summary_proj_to_labels),
    INERT(summary_first_dropout),
    {0},
};

static const Setting bert_settings[] = {
    SETTING(vocab_size, COUNT), SETTING(hidden_size, COUNT), SETTING(intermediate_size, COUNT),
    SETTING(num_hidden_layers, COUNT), SETTING(num_attention_heads, COUNT), SETTING(max_position_embeddings, COUNT),
    SETTING(type_vocab_size, COUNT), SETTING(hidden_act, ACTIVATION), SETTING(layer_norm_eps, REAL),
    SETTING(hidden_dropout_prob, SHARE), SETTING(attention_probs_dropout_prob, SHARE),
    SETTING(classifier_dropout, SHARE), SETTING(initializer_range, REAL), SETTING(pad_token_id, TOKEN),
    FIXED(position_embedding_type, "absolute"), FIXED(directionality, "bidi"),
    FIXED(pooler_type, "first_token_transform"),
    // Google's files have these, for a pooler that they do not contain.
    INERT(pooler_fc_size), INERT(pooler_num_attention_heads), INERT(pooler_num_fc_layers), INERT(pooler_size_per_head),
    {0},
};

static const Setting distilbert_settings[] = {
    SETTING(vocab_size, COUNT), SETTING(dim, COUNT), SETTING(hidden_dim, COUNT), SETTING(n_layers, COUNT),
    SETTING(n_heads, COUNT), SETTING(max_position_embeddings, COUNT), SETTING(activation, ACTIVATION),
    SETTING(dropout, SHARE), SETTING(attention_dropout, SHARE), SETTING(seq_classif_dropout, SHARE),
    SETTING(initializer_range, REAL), SETTING(pad_token_id, TOKEN), FIXED(tie_weights_, true), INERT(qa_dropout),
    INERT(sinusoidal_pos_embds), // only their first values: the folder has the table
    {0},
};

static const Setting t5_settings[] = {
    SETTING(vocab_size, COUNT), SETTING(d_model, COUNT), SETTING(d_kv, COUNT), SETTING(d_ff, COUNT),
    SETTING(num_layers, COUNT), SETTING(num_decoder_layers, COUNT), SETTING(num_heads, COUNT),
    SETTING(relative_attention_num_buckets, COUNT), SETTING(relative_attention_max_distance, COUNT),
    SETTING(feed_forward_proj, FEED_FORWARD), SETTING(dense_act_fn, ACTIVATION), SETTING(is_gated_act, TRUTH),
    SETTING(layer_norm_epsilon, REAL), SETTING(dropout_rate, SHARE), SETTING(classifier_dropout, SHARE),
    SETTING(n_positions, OWN_COUNT), SETTING(tie_word_embeddings, OWN_TRUTH), SETTING(scale_decoder_outputs, OWN_TRUTH),
    INERT(is_encoder_decoder),
    {0},
};
// clang-format on

#define HEAD(name) name " = Linear(config.hidden_size, classes, init = config.init)"
#define SCORE "score = Linear(config.hidden_size, classes, bias = false, init = config.init)"
#define OWN_LM_HEAD "lm_head = Linear(config.hidden_size, config.vocab_size, bias = false, init = config.init)"
#define DROPPED(states) "dropout(" states ", config.classifier_dropout)"

static const Family llama = {
    llama_family_settings,
    .width_key = "hidden_size",
    .heads_key = "num_attention_heads",
    .positions_key = "max_position_embeddings",
    .backbone = "model",
    .lora_targets = "[\"q_proj\", \"v_proj\"]",
    .language_program = "language_model",
    .wirings = {{"ForCausalLM", "model = @Model(config)", "lm_head(model(ids))"},
                {"ForSequenceClassification", "model = @Model(config)\n" SCORE,
                 "score(last_token(model(ids), visible))"},
                {"ForTokenClassification", "model = @Model(config)\n" HEAD("score"),
                 "score(" DROPPED("model(ids)") ")"},
                {"Model", "model = @Model(config)", "model(ids)"}},
    .tied_head = "lm_head = TiedHead(model.embed_tokens.weight)",
    .own_head = OWN_LM_HEAD,
};

static const Family gpt2 = {
    gpt2_settings,
    .width_key = "n_embd",
    .heads_key = "n_head",
    .positions_key = "n_positions",
    .backbone = "transformer",
    .lora_targets = "[\"c_attn\"]",
    .language_program = "language_model",
    .wirings = {{"LMHeadModel", "transformer = @Model(config)", "lm_head(transformer(ids))"},
                {"ForSequenceClassification", "transformer = @Model(config)\n" SCORE,
                 "score(last_token(transformer(ids), visible))"},
                {"ForTokenClassification", "transformer = @Model(config)\n" HEAD("classifier"),
                 "classifier(" DROPPED("transformer(ids)") ")"},
                {"Model", "transformer = @Model(config)", "transformer(ids)"}},
    .tied_head = "lm_head = TiedHead(transformer.wte.weight)",
    .own_head = OWN_LM_HEAD,
    .ties_by_default = true,
};

static const Family bert = {
    bert_settings,
    .width_key = "hidden_size",
    .heads_key = "num_attention_heads",
    .positions_key = "max_position_embeddings",
    .backbone = "bert",
    .lora_targets = "[\"query\", \"value\"]",
    .language_program = "masked_language_model",
    .wirings = {{"ForMaskedLM", "bert = @Model(config)\ncls = @MLMHead(config, bert.embeddings.word_embeddings.weight)",
                 "cls(bert(ids, visible))"},
                {"ForSequenceClassification", "bert = @Model(config, add_pooling_layer = true)\n" HEAD("classifier"),
                 "classifier(" DROPPED("bert.pooler(bert(ids, visible, segments)[:, 0])") ")"},
                {"ForTokenClassification", "bert = @Model(config)\n" HEAD("classifier"),
                 "classifier(" DROPPED("bert(ids, visible)") ")"},
                {"Model", "bert = @Model(config)", "bert(ids, visible)"}},
    .has_segments = true,
};

static const Family roberta = {
    bert_settings,
    .width_key = "hidden_size",
    .heads_key = "num_attention_heads",
    .positions_key = "max_position_embeddings",
    .backbone = "roberta",
    .lora_targets = "[\"query\", \"value\"]",
    .language_program = "masked_language_model",
    .wirings = {{"ForMaskedLM",
                 "roberta = @Model(config)\nlm_head = @LMHead(config, roberta.embeddings.word_embeddings.weight)",
                 "lm_head(roberta(ids, visible))"},
                {"ForSequenceClassification",
                 "roberta = @Model(config)\nclassifier = @ClassificationHead(config, classes)",
                 "classifier(roberta(ids, visible))"},
                {"ForTokenClassification", "roberta = @Model(config)\n" HEAD("classifier"),
                 "classifier(" DROPPED("roberta(ids, visible)") ")"},
                {"Model", "roberta = @Model(config)", "roberta(ids, visible)"}},
};

static const Family distilbert = {
    distilbert_settings,
    .width_key = "dim",
    .heads_key = "n_heads",
    .positions_key = "max_position_embeddings",
    .backbone = "distilbert",
    .lora_targets = "[\"q_lin\", \"v_lin\"]",
    .language_program = "masked_language_model",
    .wirings =
        {{"ForMaskedLM",
          "distilbert = @Model(config)\n"
          "vocab_transform = Linear(config.dim, config.dim, init = config.init)\n"
          "vocab_layer_norm = distilbert_norm(config)\n"
          "vocab_projector = @Projector(distilbert.embeddings.word_embeddings.weight)",
          "vocab_projector(vocab_layer_norm(config.activation(vocab_transform(distilbert(ids, visible)))))"},
         {"ForSequenceClassification",
          "distilbert = @Model(config)\n"
          "pre_classifier = Linear(config.dim, config.dim, init = config.init)\n" HEAD("classifier"),
          "classifier(dropout(relu(pre_classifier(distilbert(ids, visible)[:, 0])), config.seq_classif_dropout))"},
         {"ForTokenClassification", "distilbert = @Model(config)\n" HEAD("classifier"),
          "classifier(" DROPPED("distilbert(ids, visible)") ")"},
         {"Model", "distilbert = @Model(config)", "distilbert(ids, visible)"}},
};

#define T5_ENCODER "shared = Embedding(config.vocab_size, config.d_model)\nencoder = @Stack(config, shared)"

static const Family t5 = {
    t5_settings,
    .positions_key = "n_positions",
    .backbone = "shared, encoder",
    .lora_targets = "[\"q\", \"v\"]",
    .language_program = "text_to_text",
    .wirings = {[HUB_LANGUAGE_MODEL] = {"ForConditionalGeneration",
                                        T5_ENCODER "\ndecoder = @Stack(config, shared, is_decoder = true)",
                                        "lm_head(states * rsqrt(config.d_model))"},
                [HUB_EMBEDDING] = {"EncoderModel", T5_ENCODER, "encoder(ids, visible)"}},
    .tied_head = "lm_head = TiedHead(shared.weight)",
    .own_head = OWN_LM_HEAD,
    .ties_by_default = true,
};

const Architecture architectures[] = {
    {"llama", "Llama", "llama", "Llama", &llama, llama_settings, .positions = 2048},
    {"mistral", "Mistral", "mistral", "Mistral", &llama, mistral_settings, .positions = 131072},
    {"qwen2", "Qwen2", "qwen2", "Qwen2", &llama, qwen2_settings, .positions = 32768},
    {"gpt2", "GPT2", "gpt2", "GPT2", &gpt2, .positions = 1024},
    {"bert", "Bert", "bert", "Bert", &bert, .positions = 512},
    {"roberta", "Roberta", "roberta", "Roberta", &roberta, .positions = 512, .skips_positions = true},
    {"xlm-roberta", "XLMRoberta", "roberta", "Roberta", &roberta, .positions = 512, .skips_positions = true},
    {"distilbert", "DistilBert", "distilbert", "DistilBert", &distilbert, .positions = 512},
    {"t5", "T5", "t5", "T5", &t5, .positions = 512},
    {0},
};
