# Writes r.json: what pROC, rms and base R say of two models on clinical-xi2022.
#   Rscript make_reference.R path/to/thyroid_clean.csv
# The models are fitted on odd patient numbers and judged on even ones.
suppressPackageStartupMessages({
  library(pROC)
  library(rms)
  library(jsonlite)
})

all <- read.csv(commandArgs(trailingOnly = TRUE)[1])
held <- all[all$id %% 2 == 0, ]
fit <- function(formula) round(coef(glm(formula, binomial, all[all$id %% 2 == 1, ])), 3)
models <- list(
  full = fit(mal ~ age + size + shape + margin + calcification + blood_flow + multilateral),
  small = fit(mal ~ age + size + calcification)
)
# Rounding makes ties the same in every language.
risk <- lapply(models, function(b) {
  round(plogis(b[[1]] + drop(as.matrix(held[names(b)[-1]]) %*% b[-1])), 6)
})
y <- held$mal
curves <- lapply(risk, function(r) roc(y, r, levels = 0:1, direction = "<"))
paired <- roc.test(curves$full, curves$small, method = "delong")
best <- function(method) unlist(coords(curves$full, "best", best.method = method))

lp <- qlogis(risk$full)
slope <- lrm(y ~ lp, x = TRUE, y = TRUE, eps = 1e-9)
intercept <- glm(y ~ offset(lp), binomial, control = list(epsilon = 1e-14))
scores <- rowsum(y - fitted(intercept), held$id)
first <- function(rows) rows[!duplicated(rows$id), ]
both <- rbind(first(held[y == 0, ]), first(held[y == 1, ]))
found <- sum(risk$full[y == 1] >= 0.5)

write_json(list(
  versions = sapply(c("pROC", "rms"), function(p) format(packageVersion(p)), simplify = FALSE),
  models = lapply(models, as.list),
  auc = lapply(curves, function(c) {
    list(value = as.numeric(auc(c)), variance = var(c), interval = as.numeric(ci.auc(c))[c(1, 3)])
  }),
  paired = list(p = paired$p.value, interval = as.numeric(paired$conf.int)),
  youden = as.list(best("youden")),
  closest = as.list(best("closest.topleft")),
  slope = list(
    value = coef(slope)[[2]],
    se = sqrt(vcov(slope)[2, 2]),
    clustered_se = sqrt(vcov(robcov(slope, held$id))[2, 2])
  ),
  intercept = list(
    value = coef(lrm.fit(y = y, offset = lp, eps = 1e-9))[[1]],
    se = sqrt(vcov(intercept)[1, 1]),
    clustered_se = vcov(intercept)[1, 1] * sqrt(sum(scores^2))
  ),
  brier = val.prob(risk$full, y, pl = FALSE)[["Brier"]],
  sensitivity = as.numeric(prop.test(found, sum(y), correct = FALSE)$conf.int),
  baseline = list(
    FT3 = wilcox.test(FT3 ~ mal, both)$p.value,
    gender = chisq.test(table(both$gender, both$mal))$p.value,
    site = chisq.test(table(both$site, both$mal))$p.value,
    echo_strength = fisher.test(table(both$echo_strength, both$mal))$p.value
  )
), "r.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
