" Colours for lampi, in Vim and Neovim.
syntax iskeyword @,48-57,_,'
syntax keyword Statement agent claim import lambda let nu rec shared tool type
syntax keyword Conditional and case catch else end if in not of or racy select then try with
syntax keyword Boolean false true
syntax match Type /\<\u\k*/
syntax match Number /\<\d[0-9_]*\(\.\d\+\)\=/
syntax match Comment /#.*/
syntax region String start=/"/ skip=/\\./ end=/"/ end=/$/
syntax region String start=/\<f"/ skip=/\\./ end=/"/ end=/$/ contains=lampiHole
syntax region String start=/\(\<f\)\="""/ skip=/\\./ end=/""""\@!/
syntax region lampiHole start=/{\@<!{{\@!/ end=/}/ contained oneline contains=String,lampiHole
syntax sync fromstart
let b:current_syntax = "lampi"
