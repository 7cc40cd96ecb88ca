# Writes expected.json: what rms and glmnet find on clinical-xi2022 (Xi, Wang and Yang 2022).
#
#     Rscript expected.R TABLE.csv expected.json

suppressPackageStartupMessages({
  library(rms)
  library(glmnet)
  library(jsonlite)
})

arguments <- commandArgs(trailingOnly = TRUE)
cohort <- read.csv(arguments[1])
for (name in c("site", "echo_strength", "composition")) {
  cohort[[name]] <- relevel(factor(cohort[[name]]), names(which.max(table(cohort[[name]]))))
}
columns <- setdiff(names(cohort), c("id", "mal"))

logistic <- function(predictors) {
  fit <- lrm(reformulate(predictors, "mal"), cohort, x = TRUE, y = TRUE, eps = 1e-6, maxit = 50)
  list(
    terms = I(names(coef(fit))[-1]),
    log_odds = I(unname(coef(fit))[-1]),
    error = I(unname(sqrt(diag(vcov(fit))))[-1]),
    clustered_error = I(unname(sqrt(diag(vcov(robcov(fit, cohort$id)))))[-1])
  )
}

adjusted <- logistic(columns)
x <- model.matrix(reformulate(columns), cohort)[, -1]
path <- glmnet(x, cohort$mal, family = "binomial", nlambda = 25, lambda.min.ratio = 1e-3, thresh = 1e-14)

# glmnet's ridge is lambda / 2 times the summed squares, added to the mean log loss.
numbers <- apply(x, 2, function(values) !all(values %in% 0:1))
scaled <- x
scaled[, numbers] <- apply(x[, numbers], 2, function(v) (v - mean(v)) / sqrt(mean((v - mean(v))^2)))
ridge <- glmnet(scaled, cohort$mal, family = "binomial", alpha = 0, lambda = 1 / nrow(x),
                standardize = FALSE, thresh = 1e-16)

write_json(
  list(
    versions = lapply(c(rms = "rms", glmnet = "glmnet"), function(p) format(packageVersion(p))),
    single = sapply(columns, logistic, simplify = FALSE),
    adjusted = adjusted,
    ridge = as.numeric(coef(ridge)),
    lasso = list(lambda = path$lambda, coefficients = t(as.matrix(coef(path))))
  ),
  arguments[2], auto_unbox = TRUE, digits = I(9), pretty = TRUE
)
